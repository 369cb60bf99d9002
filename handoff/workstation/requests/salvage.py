"""Saving the files of a checkout whose git folder the session has deleted or broken.

Such a checkout gets an empty repo, so that its files can be packed like any others. The laptop then combines them with
the commits and the index that it sent.
"""

from __future__ import annotations

import os
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from handoff.core.errors import Failure
from handoff.git import apply, worktrees
from handoff.git.checkout import GITLINK, outline
from handoff.git.run import git, is_checkout
from handoff.git.snapshot import Repo
from handoff.shipment.folder import Shipment
from handoff.shipment.packer import STAND_IN
from handoff.workstation.session.hosted import HostedHandoff


def can_be_read(folder: Path) -> bool:
    """Return whether git can read this checkout's index and everything that its refs reach."""
    try:
        git(folder, "ls-files", "--stage", "--", ".")
        git(folder, "rev-list", "--quiet", "--objects", "--missing=allow-promisor", "--all", "--indexed-objects")
    except Failure:
        return False
    return is_checkout(folder)


def replace_git_folders(hosted: HostedHandoff, is_sound: Callable[[Path], bool]) -> bool:
    """Give an empty repo to each checkout that is not sound. Return whether there was one."""
    sent = hosted.sent()
    hosted.restore_private_git_dirs()
    replaced = False
    for place in (place for level in sent.levels() for place in level if place not in sent.plain):
        folder = hosted.root / place
        has_files = folder.is_dir() and not folder.is_symlink() and any(folder.iterdir())
        if not has_files or is_sound(folder) or _has_joined_outer_repo(hosted.root, sent, place):
            continue
        if os.path.lexists(folder / ".git"):
            # Beside the checkouts, `back` names it as a leftover and `gc` keeps it.
            (folder / ".git").rename(hosted.root / f"broken-git-{worktrees.label(place)}-{int(time.time())}")
        as_sent = outline(sent.repos[place])
        apply.create(folder, as_sent.object_format)
        (folder / ".git" / STAND_IN).touch()
        apply.configure(Repo(folder), replace(as_sent, shallow=""))
        replaced = True
    return replaced


def _has_joined_outer_repo(root: Path, sent: Shipment, place: str) -> bool:
    """Return whether a nested repo's git folder was deleted so that its files belong to the repo around it."""
    outer = max((other for other in sent.repos if place.startswith(f"{other}/")), key=len, default=None)
    if outer is None or outer in sent.plain or place in sent.links or os.path.lexists(root / place / ".git"):
        return False
    if (root / outer / ".git" / STAND_IN).exists():
        return False
    entry = git(root / outer, "--literal-pathspecs", "ls-files", "--stage", "--", place.removeprefix(f"{outer}/"))
    return not entry.startswith(GITLINK)
