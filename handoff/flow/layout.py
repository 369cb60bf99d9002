"""Which repos go with a session, where they lie among each other, and what its space and tab are."""

from __future__ import annotations

import os
from dataclasses import dataclass
from pathlib import Path

from handoff.core.errors import Failure
from handoff.core.groups import Group, alis_place, dotted
from handoff.core.records import Worktree
from handoff.core.text import one_line
from handoff.git import limits
from handoff.git.run import git, top_level
from handoff.git.snapshot import INCLUDE_FILE
from handoff.store.settings import Settings


@dataclass(frozen=True)
class Layout:
    worktrees: list[Worktree]
    cwd_place: str
    group: Group


def _is_repo(folder: Path) -> bool:
    return folder.is_dir() and top_level(folder) == folder


def of(cwd: Path, settings: Settings, group: str | None) -> Layout:
    if not cwd.is_dir():
        raise Failure("not_a_repo", f"The session's folder {cwd} no longer exists.", "Restore it, then try again.")
    root = top_level(cwd)
    if root is None:
        raise Failure("not_a_repo", f"{cwd} is not in a git repo.", "Run `git init` there, then try again.")
    own, alis = settings.repo(str(root)), alis_place(str(cwd))
    roles = {Path(folder): role for role, folder in alis.repos.items() if _is_repo(Path(folder))} if alis else {}
    roles.setdefault(root, alis.role if alis else "build")
    for paired in map(Path, own.paired):
        if not _is_repo(paired):
            raise Failure(
                "not_a_repo", f"{paired} is paired with {root} but is no git repo.", "Correct `paired` in the settings."
            )
        roles.setdefault(paired, paired.name)
    if cwd != root and not (root / INCLUDE_FILE).exists() and git(cwd, "check-ignore", ".", allow=[1]):
        message = f"git ignores the session's folder {cwd}, so its files would stay behind."
        raise Failure("cannot_travel", message, f"Name it in {INCLUDE_FILE}, or run `git init` in it.")
    for folder in roles:
        limits.refuse_home(folder)
    # An Alis Build worktree keeps its path from `alis.build` on, so that it is known for one there too.
    above = [*(folder.parent for folder in roles), *([Path(alis.org_folder).parent.parent] if alis else [])]
    top = Path(os.path.commonpath(above))
    worktrees = [
        Worktree(role, str(folder), str(folder.relative_to(top)), settings.repo(str(folder)).setup)
        for folder, role in roles.items()
    ]
    name = group or own.name or (alis.package if alis and alis.service else "")
    return Layout(worktrees, str(cwd.relative_to(top)), dotted(name) if name else _by_branch(root))


def _by_branch(root: Path) -> Group:
    branch = git(root, "symbolic-ref", "-q", "--short", "HEAD", allow=[1]).strip()
    return Group(one_line(root.name) or "repo", one_line(branch) or "detached")
