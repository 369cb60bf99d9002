"""Working out what a pulled session's checkouts and the laptop's started from.

`back` compares both sides with the shipment that was sent. A pull has none, so it makes one of clean checkouts at the
commits that the two sides have in common.
"""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

from handoff.core.records import Summary
from handoff.core.text import one_line
from handoff.git.checkout import Checkout, changes, clean_files, shorten, usual_modes, without_folders
from handoff.git.run import git
from handoff.git.snapshot import Repo
from handoff.shipment.folder import Shipment
from handoff.shipment.packer import Checkouts
from handoff.shipment.unpacker import Unpacker


def find(own: Checkouts, work: Unpacker, modified: dict[str, list[str]]) -> tuple[Shipment, Summary]:
    """Return what each checkout that both machines have started from, and what the session has done since.

    `own` has read the laptop's checkouts. `modified` has, by place, the session's files that git finds edited.
    """
    came = work.shipments.shipment(1)
    bases = Shipment(1, is_clean=True)
    summary = Summary()
    for place, mine, ours in own.last:
        if place not in came.repos:
            continue
        returned = work.repos[place]
        theirs = work.target(came, place)
        base = _base(mine, ours, returned, theirs, modified.get(place, []))
        bases.repos[place] = shorten(base, returned.tree(base.head))
        bases.digests[place] = base.digest()
        prefix = f"{Path(place).name}/" if len(came.repos) > 1 else ""
        commits, files = _done_since(returned, base, theirs)
        summary.commits += commits
        summary.files += [prefix + name for name in files]
    return bases, summary


def _done_since(repo: Repo, base: Checkout, theirs: Checkout) -> tuple[list[str], list[str]]:
    """List the session's commits and changed files. The base may be on another branch, whose work does not count."""
    files = changes(without_folders(base.files), without_folders(theirs.files))
    fork = _common(repo, base.head, theirs.head)
    if fork is None:
        return [], list(files)
    listed = git(repo.root, "log", "--reverse", "--format=%h %s", f"{fork}..{theirs.head}", "--")
    others = changes(repo.tree(fork), base.index)
    return [one_line(line, 100) for line in listed.splitlines()], [name for name in files if name not in others]


def _base(mine: Repo, ours: Checkout, returned: Repo, theirs: Checkout, modified: list[str]) -> Checkout:
    """Return the base of a three-way merge of the user's checkout and the session's, whose copy is `returned`."""
    own_edits = mine.modified()
    base = _start(ours, returned, theirs, has_edits=bool(own_edits) or ours.index != mine.tree(ours.head))
    base.index = dict(returned.tree(base.head))
    base.files = clean_files(base.index, usual_modes(ours.files))
    # A filter or a umask makes a file differ from its blob. A side that has not changed it shows how it began.
    for side, edited in ((ours, own_edits), (theirs, set(modified))):
        for name, entry in base.index.items():
            if side.index.get(name) == entry and name not in edited and name in base.files and name in side.files:
                base.files[name] = side.files[name]
    return base


def _start(ours: Checkout, returned: Repo, theirs: Checkout, has_edits: bool) -> Checkout:
    """Return the base's branch, commit and refs.

    A checkout on another branch follows the session to its own, as if the session had switched from there. It does not
    if that would take edits to other work along, or if its own copy of that branch has further commits. Then the base
    is on the session's branch, so the two combine once the user has switched to it.
    """
    # The session's git settings count as unchanged, so none of them comes home.
    base = Checkout(theirs.object_format, config=theirs.config)
    own_copy = ours.refs.get(theirs.branch or "")
    is_behind = own_copy == _common(returned, own_copy, theirs.head)
    branched_from_here = ours.head == _common(returned, ours.head, theirs.head)
    # Commits on a detached HEAD would be left on no branch.
    can_leave = branched_from_here or (not has_edits and ours.branch is not None)
    if ours.branch != theirs.branch and is_behind and can_leave:
        refs = {theirs.branch: own_copy} if theirs.branch and own_copy else {}
        return replace(base, branch=ours.branch, head=ours.head, refs=refs)
    head = _common(returned, own_copy or ours.head, theirs.head)
    refs = {theirs.branch: head} if theirs.branch and head else {}
    return replace(base, branch=theirs.branch, head=head, refs=refs)


def _common(repo: Repo, one: str | None, other: str | None) -> str | None:
    """Return the newest commit that both have in their history, if there is one."""
    if one is None or other is None:
        return None
    return git(repo.root, "merge-base", one, other, allow=[1]).strip() or None
