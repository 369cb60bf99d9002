"""Working out what two checkouts started from, if neither was sent: a clean one at their common commit."""

from __future__ import annotations

from dataclasses import replace

from handoff.git.checkout import Checkout, clean_files, usual_modes
from handoff.git.run import git
from handoff.git.snapshot import Repo


def find(mine: Repo, ours: Checkout, returned: Repo, theirs: Checkout, modified: list[str]) -> Checkout:
    """Return the base of a three-way merge of the user's checkout and the session's.

    `returned` has both sides' objects. `modified` are the session's files that git finds edited.
    """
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
