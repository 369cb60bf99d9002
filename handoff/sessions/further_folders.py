"""Choosing what travels beside a session's own repo: plain folders, the repos in them, and added folders."""

from __future__ import annotations

import os
import shlex
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from handoff.core.errors import Failure
from handoff.core.overlay import ADDED_FOLDER
from handoff.core.records import Worktree
from handoff.git import limits, plain
from handoff.git.run import git, top_level
from handoff.git.snapshot import INCLUDE_FILE
from handoff.sessions import caller
from handoff.sessions.mentions import Mentions
from handoff.store.settings import Settings
from handoff.system import dirs

_OF_THE_SYSTEM = ("bin", "boot", "dev", "etc", "lib", "nix", "opt", "proc", "run", "sys", "usr", "Library", "System")
_SHARED = ("/tmp", "/var", "/var/tmp", "/srv", "/mnt", "/media", "/Volumes")
TAKE_PART = "Name the folders that the session needs, each with `--with FOLDER`. Then only those travel."


def item_name(folder: Path | str) -> str:
    """Return the name by which `--without` leaves a folder behind."""
    return f"{ADDED_FOLDER}:{dirs.short(folder)}"


def holds_home(folder: Path) -> bool:
    """Return whether the folder holds the home folder, or handoff's own files. It can then never travel whole."""
    return any(own.resolve().is_relative_to(folder) for own in (Path.home(), dirs.state(), dirs.data()))


def is_project(folder: Path) -> bool:
    """Return whether a folder may be a project of the user's, and is no place of programs, settings or caches."""
    shared = {Path(name).resolve() for name in (*_SHARED, tempfile.gettempdir())}
    if holds_home(folder) or folder in shared or plain.is_cache(folder):
        return False
    if folder.is_relative_to(dirs.returned("")):
        return True
    if below := dirs.below_home(str(folder)):
        return not below.startswith((".", "Library/", "snap/", "go/pkg"))
    return not any(folder.is_relative_to(Path("/", name).resolve()) for name in _OF_THE_SYSTEM)


def checked(names: list[str] | None) -> list[Path]:
    """Return the full paths of the folders that `--with` names. Raise if one cannot travel."""
    return [_checked(name) for name in names or []]


def _checked(name: str) -> Path:
    folder = Path(os.path.expanduser(name)).resolve()
    if not name or not folder.is_dir():
        raise Failure("bad_place", f"`--with {name}` names no folder.", "Give its path from here, or in full.")
    if holds_home(folder):
        message = f"{folder} holds your home folder or handoff's own files, so it cannot travel whole."
        raise Failure("too_large", message, "Name the folders in it that the session needs.")
    if not is_project(folder):
        caller.require_user("send a folder that is no project's")
    return folder


def plain_tree(folder: Path, settings: Settings) -> Worktree:
    """Return the entry for a plain folder, and make it readable by git. Raise if it is too large to travel."""
    if holds_home(folder):
        message = f"The session works in {folder}, which holds your home folder or handoff's own files."
        raise Failure("too_large", message, TAKE_PART)
    plain.adopt(folder)
    limits.require_light(folder, plain.contents(folder).files)
    return Worktree("folder", str(folder), "", settings.repo(str(folder)).setup, plain=True)


def repo_tree(root: Path, settings: Settings) -> Worktree:
    """Return the entry for a further repo."""
    return Worktree(root.name, str(root), "", settings.repo(str(root)).setup)


def _repo_of(folder: Path) -> Path | None:
    """Return the repo that would bring this folder along, if one would. A repo of the home folder never travels."""
    root = top_level(folder)
    if root is None or holds_home(root) or (root != folder and git(folder, "check-ignore", ".", allow=[1])):
        return None
    return root


def is_brought(folder: Path, trees: list[Worktree]) -> bool:
    """Return whether one of these entries brings the folder along."""
    around = [tree for tree in trees if folder.is_relative_to(tree.source)]
    if not around:
        return False
    innermost = max(around, key=lambda tree: tree.source)
    root = Path(innermost.source)
    name = str(folder.relative_to(root))
    if folder == root:
        return True
    if innermost.plain:
        found = plain.contents(root)
        return not any(Path(name).is_relative_to(staying) for staying in (*found.ignored, *found.repos))
    # git refuses to judge a path in a submodule, which does travel.
    if not git(root, "check-ignore", "--", f"./{name}", allow=[1, 128]):
        return True
    include = root / INCLUDE_FILE
    return include.is_file() and bool(limits.listing(root, "-oi", f"--exclude-from={include}", "--", f"./{name}"))


def with_folder(trees: list[Worktree], folder: Path, settings: Settings, *, named: bool) -> list[Worktree]:
    """Return the entries with one that brings this folder along: its repo, or itself as a plain folder.

    The folder is one that the user has `named`, or else one that the agent was given.
    """
    if is_brought(folder, trees):
        return trees
    root = _repo_of(folder)
    # What the session's own repo or folder ignores, such as build output, travels only if the user names it.
    if root is None and not named and any(folder.is_relative_to(tree.source) for tree in trees):
        return trees
    try:
        new = repo_tree(root, settings) if root else plain_tree(folder, settings)
    except Failure as failure:
        hint = "Name a smaller folder."
        if not named:
            hint = f"Add `--without {shlex.quote(item_name(folder))}`, and take any part of it with `--with FOLDER`."
        raise Failure.of(replace(failure.notice, hint=hint)) from None
    new = replace(new, added=not named, named=named)
    # No file is in two plain folders.
    kept = [tree for tree in trees if not (tree.plain and is_brought(Path(tree.source), [new]))]
    return [*kept, new]


def used_repos(trees: list[Worktree], mentions: Mentions, settings: Settings) -> Iterator[Worktree]:
    """Yield an entry for each further repo in the plain folders that the session has used or was asked about."""
    taken = {tree.source for tree in trees}
    for tree in (tree for tree in trees if tree.plain):
        for root in (Path(tree.source, name) for name in plain.contents(Path(tree.source)).repos):
            if str(root) not in taken and mentions.has(root):
                yield repo_tree(root, settings)
