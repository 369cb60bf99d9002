"""Which repos go with a session, where they lie among each other, and what its space and tab are."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass, replace
from pathlib import Path

from handoff.adapters.base.agent import Agent
from handoff.core.errors import Failure
from handoff.core.groups import Group, alis_place, dotted
from handoff.core.laptop_record import Handoff
from handoff.core.records import Worktree
from handoff.core.text import one_line
from handoff.git import limits, worktrees
from handoff.git.run import git, is_checkout, top_level
from handoff.git.snapshot import INCLUDE_FILE, Repo
from handoff.store import board
from handoff.store.settings import Settings
from handoff.system import dirs


@dataclass(frozen=True)
class Layout:
    """The checkouts of one handoff."""

    worktrees: list[Worktree]
    # The session's folder, as a path on the laptop and as a place.
    cwd: str
    cwd_place: str
    group: Group


def around(cwd: Path, settings: Settings, group: str | None, earlier: Handoff | None) -> Layout:
    """Return the layout of a session in this folder: its repo, and those that are paired with it.

    `earlier` is the handoff that came back into this folder, beside its checkouts.
    """
    if not cwd.is_dir():
        raise Failure("not_a_repo", f"The session's folder {cwd} no longer exists.", "Restore it, then try again.")
    root = top_level(cwd)
    if root is None:
        raise Failure("not_a_repo", f"{cwd} is not in a git repo.", "Run `git init` there, then try again.")
    if earlier:
        top = dirs.returned(earlier.id)
        trees = [replace(t, source=str(top / t.place), path=None) for t in earlier.spec.worktrees]
        trees = [tree for tree in trees if is_checkout(Path(tree.source))]
        return Layout(trees, str(cwd), str(cwd.relative_to(top)), dotted(group) if group else earlier.spec.group)
    own = settings.repo(str(root))
    alis = alis_place(str(cwd))
    roles = {Path(folder): role for role, folder in alis.repos.items() if is_checkout(Path(folder))} if alis else {}
    roles.setdefault(root, alis.role if alis else "build")
    for paired in map(Path, own.paired):
        if not is_checkout(paired):
            raise Failure(
                "not_a_repo", f"{paired} is paired with {root} but is no git repo.", "Correct `paired` in the settings."
            )
        roles.setdefault(paired, paired.name)
    if cwd != root and not (root / INCLUDE_FILE).exists() and git(cwd, "check-ignore", ".", allow=[1]):
        message = f"git ignores the session's folder {cwd}, so its files would stay behind."
        raise Failure("cannot_travel", message, f"Name it in {INCLUDE_FILE}, or run `git init` in it.")
    for folder in roles:
        limits.refuse_home(folder)
    # An Alis Build worktree keeps its path from `alis.build` on, so that it is recognised there too.
    above = [*(folder.parent for folder in roles), *([Path(alis.org_folder).parent.parent] if alis else [])]
    top = Path(os.path.commonpath(above))
    worktrees = [
        Worktree(role, str(folder), str(folder.relative_to(top)), settings.repo(str(folder)).setup)
        for folder, role in roles.items()
    ]
    name = group or own.name or (alis.package if alis and alis.service else "")
    return Layout(worktrees, str(cwd), str(cwd.relative_to(top)), dotted(name) if name else by_branch(root))


def with_worktrees(layout: Layout, agent: Agent, session: str) -> Layout:
    """Return the layout with the linked worktrees that the session's history names."""
    roots = [Path(tree.source) for tree in layout.worktrees]
    # Most repos have no linked worktree. The user is waiting, so git is not run for those.
    candidates = [Repo(root) for root in roots if (root / ".git/worktrees").exists() or (root / ".git").is_file()]
    linked = {folder for repo in candidates for folder in worktrees.linked(repo)}.difference(roots)
    used = sorted(folder for folder in linked if _is_named(folder, [Path(layout.cwd), *roots], agent, session))
    if not used:
        return layout
    old = roots[0].parents[layout.worktrees[0].place.count("/")]
    top = Path(os.path.commonpath([old, *(folder.parent for folder in used)]))
    trees = [replace(tree, place=os.path.relpath(tree.source, top)) for tree in layout.worktrees]
    trees += [Worktree("worktree", str(folder), str(folder.relative_to(top))) for folder in used]
    return replace(layout, worktrees=trees, cwd_place=os.path.relpath(layout.cwd, top))


def _is_named(folder: Path, starts: list[Path], agent: Agent, session: str) -> bool:
    """Return whether the history names this folder: in full, or relative to one of `starts`."""
    if str(folder) in (board.read(board.NOTES, agent.name, session) or {}).get("moves", {}).values():
        return True
    spellings = {str(folder), dirs.short(folder), *(os.path.relpath(folder, start) for start in starts)}
    pattern = re.compile(rf"(?<![\w.-])({'|'.join(map(re.escape, spellings))})(?![\w-]|\.\w)")
    # The history is JSON, which may spell any other letter as an escape.
    plain = max(re.findall(r"[A-Za-z0-9_.-]*", folder.name), key=len)
    return any(map(pattern.search, agent.history.texts(session, plain)))


def by_branch(root: Path) -> Group:
    """Return the default group: the repo as the space, and its branch as the tab."""
    branch = git(root, "symbolic-ref", "-q", "--short", "HEAD", allow=[1]).strip()
    return Group(one_line(root.name) or "repo", one_line(branch) or "detached")
