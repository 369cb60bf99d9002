"""Freeing the refs below refs/handoff/ that hold nothing which the user's repo lacks."""

from __future__ import annotations

from contextlib import suppress
from pathlib import Path

from handoff.core.errors import Failure
from handoff.core.laptop_record import Handoff
from handoff.core.messages import GcItem
from handoff.core.text import counted, some
from handoff.git import spare_refs
from handoff.git.run import git, is_checkout
from handoff.git.snapshot import Repo
from handoff.laptop.inbound import apply
from handoff.system import dirs

_PREFIX = "refs/handoff/"


def collect(finished: list[Handoff], to_come: list[Handoff], dry_run: bool) -> list[GcItem]:
    """Free the spare refs of the `finished` handoffs, and list what goes and what stays.

    The work of those `to_come` may yet be applied. That reads the refs of any other that came back meanwhile.
    """
    ids = {handoff.id for handoff in finished if not any(_is_read_by(other, handoff) for other in to_come)}
    items = []
    with apply.checkouts_lock():
        for checkouts in _repos([handoff for handoff in finished if handoff.id in ids]):
            try:
                items += _collect_repo(checkouts, ids, dry_run)
            except Failure as failure:
                items.append(GcItem(f"backup refs in {dirs.short(checkouts[0].root)}", 0, failure.notice.message))
    return items


def _sources(handoff: Handoff) -> set[Path]:
    return {Path(tree.source) for tree in handoff.spec.worktrees}


def _is_read_by(other: Handoff, handoff: Handoff) -> bool:
    """Return whether applying the other's work would look at this handoff's refs."""
    is_same_place = any(
        ours.is_relative_to(theirs) or theirs.is_relative_to(ours)
        for ours in _sources(handoff)
        for theirs in _sources(other)
    )
    return is_same_place and other.created <= handoff.at_rest_since


def _repos(handoffs: list[Handoff]) -> list[list[Repo]]:
    """List the checkouts of each repo that these handoffs took along, nested ones too."""
    waiting = sorted({source for handoff in handoffs for source in _sources(handoff)})
    found: dict[Path, Repo] = {}
    while waiting:
        root = waiting.pop(0)
        with suppress(Failure, OSError):
            if root not in found and is_checkout(root):
                found[root] = Repo(root)
                waiting += spare_refs.nested_repos(root)
    by_git_folder: dict[Path, list[Repo]] = {}
    for repo in found.values():
        by_git_folder.setdefault(repo.common, []).append(repo)
    return list(by_git_folder.values())


def _collect_repo(checkouts: list[Repo], ids: set[str], dry_run: bool) -> list[GcItem]:
    root = checkouts[0].root
    rows = git(root, "for-each-ref", "--format=%(refname) %(objectname)", _PREFIX).split("\n")[:-1]
    refs = {name: id for name, id in (row.split(" ") for row in rows) if name.split("/")[2] in ids}
    if not refs:
        return []
    holdings = spare_refs.Holdings(checkouts)
    spare = {name: id for name, id in refs.items() if holdings.has_all_of(id)}
    where = f"in {dirs.short(root)}"
    items = [GcItem(f"{counted(len(spare), 'backup ref')} {where}", 0)] if spare else []
    if unique := [name for name in refs if name not in spare]:
        kept = f"no branch or file there has all of {some(unique, 3)}; `git update-ref -d REF` deletes one"
        items.append(GcItem(f"{counted(len(unique), 'backup ref')} {where}", 0, kept))
    if spare and not dry_run:
        git(root, "update-ref", "-z", "--stdin", feed="".join(f"delete {name}\0{id}\0" for name, id in spare.items()))
    return items
