"""Carrying the changes of a colocated jj repo along with its git repo.

`.jj` does not travel. jj keeps every change as a git commit, so it is enough to send the newest ones and to say which
is the working copy. The receiver's own jj then takes them in. The operation log stays where it was written.
"""

from __future__ import annotations

import re
import shutil
import subprocess
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from handoff.core.errors import Failure
from handoff.core.text import one_line
from handoff.git import backup
from handoff.git.run import git, present
from handoff.git.snapshot import JJ, Repo
from handoff.system import processes

_SECONDS = 300
# jj learns of a commit only through a branch, so each gets one of these for a moment.
_BRANCHES = "handoff-jj"


@dataclass
class Changes:
    """What jj shows in one repo, as commit ids. It is empty if jj could not be asked."""

    working_copy: str = ""
    # The newest commit of each line of work that is not immutable, whether or not it has a bookmark.
    heads: list[str] = field(default_factory=list)

    @property
    def tips(self) -> list[str]:
        """List all of these commits. They come from the other machine, so anything that is no id is left out."""
        return sorted({id for id in (self.working_copy, *self.heads) if re.fullmatch("[0-9a-f]{40,64}", id)})


def is_used(root: Path) -> bool:
    """Return whether the folder is the top of a jj workspace."""
    return (root / JJ / "repo").exists()


def is_installed() -> bool:
    """Return whether this machine has jj."""
    return shutil.which("jj") is not None


def _jj(root: Path, *words: str) -> str:
    """Run jj in a checkout, and return its output."""
    try:
        result = processes.run(["jj", "--no-pager", "--color=never", *words], _SECONDS, cwd=root)
    except (OSError, subprocess.TimeoutExpired) as error:
        raise Failure("jj_failed", f"jj could not be run in {root.name}: {error}", "Check that jj works.") from None
    if result.returncode:
        said = one_line(result.stderr.decode(errors="replace"), 300)
        raise Failure("jj_failed", f"`jj {words[0]}` failed in {root.name}: {said}", "git works there as ever.")
    return bytes(result.stdout).decode(errors="replace")


def _listed(root: Path, revisions: str, keyword: str = "change_id") -> dict[str, str]:
    """Return a keyword's value for each of these commits, without letting jj look at the files."""
    template = f'commit_id ++ " " ++ {keyword} ++ "\\n"'
    rows = _jj(root, "log", "--ignore-working-copy", "--no-graph", "-r", revisions, "-T", template)
    return dict(row.split(" ") for row in rows.splitlines())


def _any_of(ids: list[str]) -> str:
    return f"({' | '.join(f'present({id})' for id in ids) or 'none()'})"


def read(root: Path) -> Changes:
    """Return the changes that jj shows in a checkout. Nothing in it is changed."""
    with suppress(Failure, ValueError):
        listed = _listed(root, "heads(mutable()) | @", "current_working_copy")
        own = present(root, listed)
        current = next((id for id in own if listed[id] == "true"), "")
        return Changes(current, sorted(id for id in own if id != current))
    return Changes()


def has_identity(folder: Path) -> bool:
    """Return whether jj knows the user's name and address in this folder."""
    with suppress(Failure):
        return all(_jj(folder, "config", "get", key).strip() for key in ("user.name", "user.email"))
    return False


def description(root: Path, commit: str) -> str:
    """Return a commit's message, or nothing if there is no such commit."""
    return git(root, "log", "-n1", "--format=%B", commit, "--", allow=[128]).strip() if commit else ""


def set_up(repo: Repo, changes: Changes) -> None:
    """Make a copy of handoff's own a colocated jj repo with these changes. Its files stay as they are."""
    shutil.rmtree(repo.root / JJ, ignore_errors=True)
    _jj(repo.root, "git", "init", "--colocate")
    take_in(repo, changes, Changes())


def take_in(repo: Repo, theirs: Changes, sent: Changes) -> None:
    """Have a checkout's jj show what has become of the `sent` changes. The files already have that work."""
    root = repo.root
    before = read(root).working_copy
    # jj now follows git's HEAD and branches, and records the files. It must not rebase what the session already has.
    _jj(root, "status", "--config", "git.abandon-unreachable-commits=false")
    ours = read(root).working_copy
    own = _listed(root, _any_of([id for id in (before, ours) if id]))

    has_moved = theirs.working_copy in theirs.tips and theirs.working_copy != sent.working_copy
    current = theirs.working_copy if has_moved else ""
    old_texts = {"", description(root, sent.working_copy)}
    text = description(root, current)
    is_on_head = has_moved and _parent(root, current) == _parent(root, ours)
    can_follow = is_on_head and description(root, ours) in (*old_texts, text)
    # Such a working copy says nothing that the files do not.
    is_only_files = bool(sent.tips) and not can_follow and text in old_texts
    new = [id for id in present(root, theirs.tips) if id not in sent.tips and not (id == current and is_only_files)]
    _show(repo, new)

    fates = _fates(root, theirs, sent, new)
    if can_follow and current != ours:
        _work_in(root, current, ours)
        if own[ours] == own.get(before) and own[ours] in fates.untouched:
            # The session has turned to another change, whose files jj has just recorded in this one.
            _jj(root, "restore", "--from", before, "--into", ours)
    outdated = list(fates.replaced)
    for id, change in own.items():
        own_text = description(root, id)
        is_replaced = change in fates.replaced.values() and own_text in (*old_texts, text)
        if is_replaced or (not own_text and change not in fates.untouched):
            outdated.append(id)
    _hide(root, [id for id in outdated if id not in new])


class _Fates(NamedTuple):
    """What has become of the changes that were sent."""

    # The change id of each commit that the session has rewritten, or has squashed into another.
    replaced: dict[str, str]
    # The ids of the changes that it has left as they were.
    untouched: set[str]


def _fates(root: Path, theirs: Changes, sent: Changes, new: list[str]) -> _Fates:
    """Compare the two sets of changes. One that is gone counts as squashed only on the line that the session was on."""
    earlier = f"(::{_any_of(sent.tips)} & mutable())"
    arrived = set(_listed(root, f"::{_any_of(new)} ~ ::{_any_of(sent.tips)}").values())
    gone = _listed(root, f"{earlier} ~ ::{_any_of(theirs.tips)}")
    worked_on = _listed(root, f"::{_any_of([sent.working_copy])} & mutable()") if sent.working_copy else {}
    replaced = {id: change for id, change in gone.items() if change in arrived or id in worked_on}
    return _Fates(replaced, set(_listed(root, f"{earlier} & ::{_any_of(theirs.tips)}").values()))


def _parent(root: Path, commit: str) -> str:
    return git(root, "rev-parse", "-q", "--verify", f"{commit}^", allow=[1]).strip()


def _show(repo: Repo, commits: list[str]) -> None:
    """Make jj show these commits of its git repo, with no bookmark on them."""
    if not commits:
        return
    names = {f"{_BRANCHES}-{number}": id for number, id in enumerate(commits)}
    backup.point(repo, {f"refs/heads/{name}": id for name, id in names.items()})
    try:
        _jj(repo.root, "git", "import")
        _jj(repo.root, "bookmark", "forget", *names)
    finally:
        git(repo.root, "update-ref", "--stdin", feed="".join(f"delete refs/heads/{name}\n" for name in names))


def _work_in(root: Path, wanted: str, ours: str) -> None:
    """Make the change `wanted` the working copy. It first gets the files of `ours`, so the disk stays as it is."""
    change = _listed(root, wanted)[wanted]
    before = _listed(root, "mutable()")
    _jj(root, "restore", "--from", ours, "--into", wanted)
    rewritten = [id for id, each in _listed(root, "mutable()").items() if each == change and id not in before]
    _jj(root, "edit", *(rewritten or [wanted]))


def _hide(root: Path, commits: list[str]) -> None:
    """Abandon older versions of changes, unless a bookmark or other work builds on them."""
    old = _any_of(commits)
    unused = f"({old} & mutable() & ::visible_heads()) ~ ::((({old}:: & ::visible_heads()) ~ {old}) | @ | bookmarks())"
    if spare := list(_listed(root, unused)):
        _jj(root, "abandon", *spare)
