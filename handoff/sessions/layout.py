"""Which repos and folders go with a session, where they lie among each other, and what its space and tab are."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from handoff.adapters.base.agent import Agent
from handoff.core.errors import Failure
from handoff.core.groups import Group, alis_place, dotted
from handoff.core.laptop_record import Handoff
from handoff.core.records import Worktree
from handoff.core.session import Session
from handoff.core.text import one_line
from handoff.git import limits, worktrees
from handoff.git.run import git, is_checkout, private_git_dir, top_level
from handoff.git.snapshot import INCLUDE_FILE, Repo
from handoff.sessions import further_folders
from handoff.sessions.mentions import Mentions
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


@dataclass(frozen=True)
class Wishes:
    """What the user has said that bears on a layout."""

    group: str | None = None
    # The folders of `--with`.
    folders: list[Path] = field(default_factory=list)
    # The names of `--without`. Some may be those of folders.
    without: list[str] = field(default_factory=list)
    prompt: str = ""


def of_session(
    agent: Agent, session: Session, cwd: Path, settings: Settings, wishes: Wishes, earlier: Handoff | None
) -> Layout:
    """Return the layout of all that travels with a session that leaves from `cwd`. `around` describes `earlier`."""
    layout = around(cwd, settings, wishes.group, earlier, wishes.folders)
    mentions = Mentions(agent, session.id, cwd, wishes.prompt)
    session = replace(session, cwd=str(cwd))
    allowed = filter(further_folders.is_project, agent.settings.allowed_folders(session))
    trees = layout.worktrees
    for folder in [*agent.settings.added_folders(session), *filter(mentions.has, allowed)]:
        is_wanted = further_folders.item_name(folder) not in wishes.without
        if is_wanted and folder.is_dir() and further_folders.is_project(folder):
            trees = further_folders.with_folder(trees, folder, settings, named=False)
    used = further_folders.used_repos(trees, mentions, settings)
    trees = trees + [tree for tree in used if further_folders.item_name(tree.source) not in wishes.without]
    return with_worktrees(with_trees(layout, trees), agent, session.id)


def with_worktrees(layout: Layout, agent: Agent, session: str) -> Layout:
    """Return the layout with those linked worktrees of its repos that the session has used."""
    return with_trees(layout, layout.worktrees + _used_worktrees(layout.worktrees, Path(layout.cwd), agent, session))


def around(
    cwd: Path, settings: Settings, group: str | None, earlier: Handoff | None, folders: Sequence[Path] = ()
) -> Layout:
    """Return the layout of any session in this folder: its repo or itself, paired repos, and the named `folders`.

    `earlier` is the handoff that came back into this folder, beside its checkouts.
    """
    if not cwd.is_dir():
        raise Failure("not_a_repo", f"The session's folder {cwd} no longer exists.", "Restore it, then try again.")
    if earlier:
        top = dirs.returned(earlier.id)
        trees = [replace(t, source=str(top / t.place), path=None) for t in earlier.spec.worktrees]
        trees = [tree for tree in trees if is_checkout(Path(tree.source))]
        layout = Layout(trees, str(cwd), str(cwd.relative_to(top)), earlier.spec.group)
    elif root := top_level(cwd):
        layout = _of_repo(root, cwd, settings)
    else:
        layout = _of_plain_folder(cwd, settings, has_parts=bool(folders))
    trees = layout.worktrees
    for folder in folders:
        trees = further_folders.with_folder(trees, folder, settings, named=True)
    return replace(with_trees(layout, trees), group=dotted(group) if group else layout.group)


def _of_repo(root: Path, cwd: Path, settings: Settings) -> Layout:
    alis = alis_place(str(cwd))
    roles = {Path(folder): role for role, folder in alis.repos.items() if is_checkout(Path(folder))} if alis else {}
    roles.setdefault(root, alis.role if alis else "build")
    for paired in _paired(root, settings):
        roles.setdefault(paired, paired.name)
    if cwd != root and not (root / INCLUDE_FILE).exists() and git(cwd, "check-ignore", ".", allow=[1]):
        message = f"git ignores the session's folder {cwd}, so its files would stay behind."
        raise Failure("cannot_travel", message, f"Name it in {INCLUDE_FILE}, or run `git init` in it.")
    for folder in roles:
        limits.refuse_home(folder)
    trees = [Worktree(role, str(folder), "", settings.repo(str(folder)).setup) for folder, role in roles.items()]
    name = settings.repo(str(root)).name or (alis.package if alis and alis.service else "")
    # An Alis Build worktree keeps its path from `alis.build` on, so that it is recognised there too.
    top = Path(os.path.commonpath([root.parent, Path(alis.org_folder).parent.parent])) if alis else root.parent
    return with_trees(Layout([], str(cwd), str(cwd.relative_to(top)), dotted(name) if name else by_branch(root)), trees)


def _of_plain_folder(cwd: Path, settings: Settings, has_parts: bool) -> Layout:
    """Return the layout of a folder that is in no repo. One that is too large stays, if it `has_parts` that travel."""
    if not cwd.name:
        raise Failure("too_large", "The session works in /, which cannot travel.", "Start it in a project's folder.")
    try:
        trees = [further_folders.plain_tree(cwd, settings)]
    except Failure as failure:
        if failure.notice.code != "too_large":
            raise
        if not has_parts:
            raise Failure("too_large", failure.notice.message, further_folders.TAKE_PART) from None
        trees = []
    trees += [further_folders.repo_tree(each, settings) for each in _paired(cwd, settings)]
    name = settings.repo(str(cwd)).name
    return with_trees(Layout([], str(cwd), cwd.name, dotted(name) if name else by_branch(cwd)), trees)


def _paired(root: Path, settings: Settings) -> list[Path]:
    """List the repos that the settings pair with this folder."""
    repos = list(map(Path, settings.repo(str(root)).paired))
    for paired in repos:
        if top_level(paired) != paired:
            raise Failure(
                "not_a_repo", f"{paired} is paired with {root} but is no git repo.", "Correct `paired` in the settings."
            )
    return repos


def with_trees(layout: Layout, trees: list[Worktree]) -> Layout:
    """Return the layout with these checkouts in place of its own. Their places keep their positions to each other."""
    old = Path(layout.cwd).parents[layout.cwd_place.count("/")]
    top = os.path.commonpath([old, *(Path(tree.source).parent for tree in trees)])
    placed = [replace(tree, place=os.path.relpath(tree.source, top)) for tree in trees]
    return replace(layout, worktrees=placed, cwd_place=os.path.relpath(layout.cwd, top))


def _used_worktrees(trees: list[Worktree], cwd: Path, agent: Agent, session: str) -> list[Worktree]:
    """List the repos' further linked worktrees that the session's history names."""
    roots = [Path(tree.source) for tree in trees if not tree.plain]
    # Most repos have no linked worktree. The user is waiting, so git is not run for those.
    candidates = [Repo(root) for root in roots if (root / ".git/worktrees").exists() or (root / ".git").is_file()]
    linked = {folder for repo in candidates for folder in worktrees.linked(repo)}.difference(roots)
    # Those in a plain folder have been chosen among its repos.
    plain = [Path(tree.source) for tree in trees if tree.plain]
    linked = {
        each for each in linked if any(map(each.is_relative_to, roots)) or not any(map(each.is_relative_to, plain))
    }
    used = sorted(folder for folder in linked if _is_named(folder, [cwd, *roots], agent, session))
    return [Worktree("worktree", str(folder), "") for folder in used]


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
    """Return the default group: the repo as the space, and its branch as the tab. A plain folder's is "files"."""
    if not (root / ".git").exists() or private_git_dir(root):
        return Group(one_line(root.name) or "folder", "files")
    branch = git(root, "symbolic-ref", "-q", "--short", "HEAD", allow=[1]).strip()
    return Group(one_line(root.name) or "repo", one_line(branch) or "detached")
