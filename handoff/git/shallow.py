"""Sending a repo's newest commits first, and its old ones after the session has started.

A `Cut` says where the history is divided. The receiver's repo is a shallow clone until `deepen` adds the rest. The
sender's repo is only read.
"""

from __future__ import annotations

import os
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO

from handoff.git import objects
from handoff.git.checkout import Checkout, Listing
from handoff.git.run import AS_HANDOFF, git, present
from handoff.git.snapshot import Repo

# How many recent commits go with the tip: the first of these counts that adds less than _RECENT_BYTES.
_RECENT = (50, 10, 1)
_RECENT_BYTES = 1_000_000
# A repo's old commits that are smaller than this are not worth sending later.
_WORTH_BYTES = 500_000
# Old commits of this size take a few seconds on an everyday link.
SLOW_BYTES = 3_000_000
_MOST_FROM_UPSTREAM = 200
# With this git sees the parents of a shallow commit.
_UNCUT = {"GIT_SHALLOW_FILE": os.devnull}


@dataclass
class Cut:
    """The line between the commits that are sent at once and those that follow."""

    # Commits that go without their parents.
    boundary: list[str] = field(default_factory=list)
    # Refs that wait until their commits have been sent.
    refs: Listing = field(default_factory=dict)

    @property
    def tips(self) -> list[str]:
        """List the commits from which those that follow later are reached."""
        return self.boundary + [id for id in self.refs.values() if not id.startswith("ref: ")]


def _rev_list(root: Path, *words: str, feed: Iterable[str] = ()) -> list[str]:
    """Run `git rev-list` on the revisions in `feed`, and return what it prints. An old git may print nothing."""
    lines = "".join(f"{line}\n" for line in feed)
    return git(root, "rev-list", "--stdin", *words, "--", feed=lines, allow=[128, 129]).split()


def _disk_bytes(root: Path, *words: str, feed: Iterable[str]) -> int:
    """Return how many bytes the objects of these revisions take on the disk."""
    return int("".join(_rev_list(root, "--objects", "--disk-usage", *words, feed=feed)) or 0)


def tip_bytes(root: Path) -> int:
    """Return how many bytes HEAD's commit and files take in git, without any history."""
    return _disk_bytes(root, "--no-walk", feed=["HEAD"])


def _old_bytes(root: Path, tips: list[str], have: list[str], sent_anyway: Iterable[str]) -> int:
    """Return the size of what `tips` reach, less `have` and the files of the commits that are sent anyway.

    It stops counting past SLOW_BYTES, since walking all of a long history would itself take seconds.
    """
    feed = [*tips, *(f"^{id}" for id in have), *(f"^{id}^{{tree}}" for id in sent_anyway)]
    commits = 256
    counted = 0
    while counted < SLOW_BYTES and (more := _disk_bytes(root, f"-n{commits}", feed=feed)) > counted:
        counted = more
        commits *= 4
    return counted


def find(root: Path, checkouts: list[Checkout], have: list[str]) -> tuple[Cut, int] | None:
    """Choose the cut for a repo and its linked worktrees, given the commits that the receiver already has.

    Return it with the least that it holds back, in bytes. Return None if the repo lacks commits itself, or if the
    receiver lacks too little for a cut to pay.
    """
    own = checkouts[0]
    if own.shallow or own.partial or not own.head or _old_bytes(root, own.tips, have, [own.head]) < _WORTH_BYTES:
        return None
    first = _needed_first(root, checkouts)
    held_back = _old_bytes(root, own.tips, have, first)
    if held_back < _WORTH_BYTES:
        return None
    rows = git(root, "rev-list", "--stdin", "--no-walk", "--parents", feed="".join(f"{id}\n" for id in first))
    parents = {id: rest for id, *rest in map(str.split, rows.splitlines())}
    direct = {name: id for name, id in own.refs.items() if not id.startswith("ref: ")}
    peeled = git(
        root, "cat-file", "--batch-check=%(objectname)", feed="".join(f"{id}^{{}}\n" for id in direct.values())
    )
    later = {name: id for (name, id), commit in zip(direct.items(), peeled.split(), strict=True) if commit not in first}
    later |= {name: id for name, id in own.refs.items() if id.removeprefix("ref: ") in later}
    # A merge with one parent left out goes without both, so what lies behind it may not cross at all.
    ends = set()
    seen = set()
    waiting = [*peeled.split(), *(tip for checkout in checkouts for tip in checkout.tips)]
    while waiting:
        id = waiting.pop()
        if id in parents and id not in seen:
            seen.add(id)
            if first.issuperset(parents[id]):
                waiting += parents[id]
            else:
                ends.add(id)
    if have:
        # The history does not end at a commit that the receiver has whole.
        ends &= set(_rev_list(root, feed=[*ends, *(f"^{id}" for id in have)]))
    return Cut(sorted(ends), later), held_back


def _needed_first(root: Path, checkouts: list[Checkout]) -> set[str]:
    """Return the commits that the work needs at once."""
    own = checkouts[0]
    heads = [checkout.head for checkout in checkouts if checkout.head]
    tip = _disk_bytes(root, "--no-walk", feed=heads)
    latest = _rev_list(root, f"-n{_RECENT[0]}", feed=heads[:1])
    needed = set(heads)
    for count in _RECENT:
        recent = latest[:count] + _rev_list(root, "--no-walk", "--merges", "--parents", feed=latest[:count])
        if _disk_bytes(root, "--no-walk", feed=heads + recent) < tip + _RECENT_BYTES:
            needed.update(recent)
            break
    # These are of no use without their parents.
    with_parents = [id for checkout in checkouts for id in checkout.pinned] + [id for id, _ in own.stashes]
    if git(root, "for-each-ref", "--count=1", "refs/remotes"):
        with_parents += _rev_list(root, "--branches", "--not", "--remotes", feed=heads)
    needed.update(_rev_list(root, "--no-walk", "--parents", feed=with_parents) if with_parents else [])
    needed.update(_rev_list(root, f"-n{_MOST_FROM_UPSTREAM}", "--boundary", "HEAD..@{upstream}"))
    for checkout in checkouts:
        if checkout.head and checkout.pinned:
            needed.update(git(root, "merge-base", "--all", checkout.head, *checkout.pinned, allow=[1]).split())
    return {id.removeprefix("-") for id in needed}


def apply(cut: Cut, checkout: Checkout, in_use: set[str | None]) -> None:
    """Change the snapshot into the shallow clone that the receiver is to have."""
    checkout.shallow = "".join(f"{id}\n" for id in cut.boundary)
    hide(cut, checkout, in_use)


def hide(cut: Cut, checkout: Checkout, in_use: set[str | None]) -> None:
    """Remove from the snapshot the refs that wait. One that has moved since the cut, or is checked out, stays."""
    waiting = {name for name, id in cut.refs.items() if checkout.refs.get(name) == id and name not in in_use}
    checkout.refs = {name: id for name, id in checkout.refs.items() if name not in waiting}


def pack_rest(root: Path, cut: Cut, have: list[str], output: IO[bytes]) -> None:
    """Write to `output` a pack of the old commits that the cut held back."""
    trees = git(root, "rev-parse", *(f"{id}^{{tree}}" for id in cut.boundary[:100])).split()
    wanted = present(root, cut.tips)
    objects.pack(root, wanted, [*trees, *present(root, have)], False, output)


def whole_part(root: Path, cut: Cut, whole: set[str]) -> Cut:
    """Return the part of a shallow repo's cut that waits for nothing more, once it has the objects in `whole`."""
    # As the commits have them: to the shallow repo itself, these have no parents.
    feed = "".join(f"{id}\n" for id in cut.boundary)
    rows = git(root, "rev-list", "--stdin", "--no-walk", "--parents", feed=feed, env=_UNCUT).splitlines()
    refs = {name: id for name, id in cut.refs.items() if id in whole}
    refs |= {name: id for name, id in cut.refs.items() if id.removeprefix("ref: ") in refs}
    return Cut([id for id, *parents in map(str.split, rows) if whole.issuperset(parents)], refs)


def ends_beyond(root: Path, ends: list[str], whole: list[str]) -> list[str]:
    """List those of a repo's shallow commits that are no part of the history of the `whole` ones.

    A session that runs `git fetch --deepen` moves the ends further down that same history.
    """
    others = [id for id in ends if id not in whole]
    below = set(_rev_list(root, feed=present(root, whole))) if others and whole else set()
    return [id for id in others if id not in below]


def deepen(repo: Repo, cut: Cut, pack: Path) -> None:
    """Add the pack of old commits to a shallow repo, and join them to its history."""
    objects.unpack(repo.root, pack, False)
    join(repo, cut)


def join(repo: Repo, cut: Cut) -> None:
    """Make the history go on past the cut, and create the refs that waited. Raise unless the objects are all there.

    It can be repeated. A ref that the session has made under the same name stays.
    """
    here = present(repo.root, cut.tips)
    feed = "".join(f"{id}\n" for id in {*cut.boundary, *here})
    git(repo.root, "rev-list", "--quiet", "--objects", "--stdin", feed=feed, env=_UNCUT)
    path = repo.common / "shallow"
    if path.exists():
        # git's own lock, which a fetch of the session's may hold.
        lock = path.with_suffix(".lock")
        ends = path.read_text().split()
        joined = set(ends).difference(ends_beyond(repo.root, ends, cut.boundary))
        with open(lock, "x") as draft:
            left = [f"{id}\n" for id in path.read_text().split() if id not in joined]
            draft.writelines(left)
        lock.replace(path)
        if not left:
            path.unlink()
    taken = set(git(repo.root, "for-each-ref", "--format=%(refname)").split())
    # No ref can lie below another.
    above = {prefix for name in taken for prefix in _with_parents(name)}
    free = [name for name in cut.refs if name not in above and taken.isdisjoint(_with_parents(name))]
    orders = "".join(f"create {name}\0{cut.refs[name]}\0" for name in free if cut.refs[name] in here)
    git(repo.root, "update-ref", "-z", "--stdin", feed=orders, env=AS_HANDOFF)
    for name in free:
        if cut.refs[name].startswith("ref: "):
            git(repo.root, "symbolic-ref", "--", name, cut.refs[name].removeprefix("ref: "), env=AS_HANDOFF)


def _with_parents(ref: str) -> list[str]:
    """List a ref's name and the names above it: refs/heads/a/b, refs/heads/a and refs/heads."""
    return [ref.rsplit("/", depth)[0] for depth in range(ref.count("/"))]
