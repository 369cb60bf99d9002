"""Finding the laptop's clone of a repo that the workstation has."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from handoff.core.errors import Failure
from handoff.core.pull import OwnRepo
from handoff.core.text import some
from handoff.git import config, worktrees
from handoff.git.run import git, present, top_level
from handoff.git.snapshot import Repo
from handoff.sessions import discovery
from handoff.store.laptop_journal import LaptopJournal
from handoff.system import dirs, folder_search


def named(repo: OwnRepo, folder: Path) -> Path:
    """Return the checkout that `--into` names. An empty or missing folder will become a new one."""
    if not folder.exists() or (folder.is_dir() and not any(folder.iterdir())):
        return folder
    root = top_level(folder) if folder.is_dir() else None
    if root is None:
        message = f"{dirs.short(folder)} is in no git repo, and is not an empty folder."
        raise Failure("not_a_repo", message, "Give --into your clone of the repo, or a new folder.")
    if not is_clone(repo, root) and git(root, "rev-list", "-n1", "--all"):
        message = f"{dirs.short(root)} has no commit or remote in common with {repo.path} on the workstation."
        raise Failure("no_clone", message, "Give --into your clone of that repo, or a new folder.")
    return root


def find(repo: OwnRepo, journal: LaptopJournal) -> Path:
    """Return the clone around the current folder, or else the only one that can be found."""
    here = top_level(Path.cwd())
    if here and is_clone(repo, here):
        return _with_branch(repo, here)
    same_path = [Path.home().resolve() / repo.below_home] if repo.below_home else []
    for candidates in (same_path, _worked_in(journal), folder_search.below(Path.home().resolve())):
        clones = [root for root in dict.fromkeys(candidates) if os.path.exists(root / ".git") and is_clone(repo, root)]
        # The worktrees of one repo count as one clone.
        distinct = list({Repo(root).common: root for root in sorted(clones, key=_is_main)}.values())
        if len(distinct) == 1:
            return _with_branch(repo, distinct[0])
        if distinct:
            message = f"This laptop has several clones of that repo: {some(sorted(map(dirs.short, distinct)))}."
            raise Failure("which_clone", message, "Run the command in one of them, or name one with --into.")
    new = shlex.quote(Path(repo.path).name)
    hint = f"Run the command in your clone, or name it with --into. `--into {new}` makes a new one here."
    raise Failure("no_clone", f"No clone of {repo.path} was found on this laptop.", hint)


def is_clone(repo: OwnRepo, root: Path) -> bool:
    """Return whether this checkout has one of the repo's commits, or one of its remotes."""
    with suppress(Failure):
        if not root.is_relative_to(dirs.data().resolve()):
            remotes = set(map(_repo_name, repo.remotes))
            return bool(present(root, repo.commits) or remotes & set(map(_repo_name, config.remote_addresses(root))))
    return False


def _repo_name(address: str) -> str:
    """Return a remote's host and path, which are the same over SSH and HTTPS."""
    return re.sub(r"^\w+://|[^@/]+@|:\d+(?=/)|(\.git)?/*$", "", address).replace(":", "/").lower()


def _is_main(root: Path) -> bool:
    return (root / ".git").is_dir()


def _with_branch(repo: OwnRepo, root: Path) -> Path:
    """Return the clone's worktree that has the session's branch checked out, or else this one."""
    folder = worktrees.branches(Repo(root)).get(repo.branch or "", root)
    return folder if folder.is_dir() else root


def _worked_in(journal: LaptopJournal) -> Iterator[Path]:
    """Yield the checkouts of earlier handoffs and of recent sessions."""
    yield from (Path(tree.source) for handoff in journal.all() for tree in handoff.spec.worktrees)
    for cwd in {Path(session.cwd) for session in discovery.recent(200)}:
        yield from [folder.resolve() for folder in (cwd, *cwd.parents) if (folder / ".git").exists()][:1]
