"""Sending a repo's tip first, and its old commits afterwards. The sender's repo is only read."""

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

# The most recent commits go first, as many as fit. Below the last figure, nothing is worth sending later.
_RECENT, _RECENT_BYTES, _WORTH_BYTES = (50, 10, 1), 1_000_000, 2_000_000
_MOST_FROM_UPSTREAM = 200


@dataclass
class Cut:
    # Commits that go without their parents, and refs that wait for theirs.
    boundary: list[str] = field(default_factory=list)
    refs: Listing = field(default_factory=dict)

    @property
    def tips(self) -> list[str]:
        """What the commits that follow later hang from."""
        return self.boundary + [id for id in self.refs.values() if not id.startswith("ref: ")]


def _commits(root: Path, *words: str, feed: Iterable[str] = ()) -> list[str]:
    return git(
        root, "rev-list", "--stdin", *words, "--", feed="".join(f"{line}\n" for line in feed), allow=[128]
    ).split()


def _weight(root: Path, *words: str, feed: Iterable[str]) -> int:
    return int("".join(_commits(root, "--objects", "--disk-usage", *words, feed=feed)) or 0)


def tip_bytes(root: Path) -> int:
    return _weight(root, "--no-walk", feed=["HEAD"])


def find(root: Path, checkouts: list[Checkout], have: list[str]) -> Cut | None:
    """For a repo and its linked worktrees. None if it lacks commits itself, or the receiver lacks too little."""
    own = checkouts[0]
    if own.shallow or own.partial or not own.head:
        return None
    first = _first(root, checkouts)
    unsent = _weight(root, feed=[*own.tips, *(f"^{id}" for id in have)])
    if unsent - _weight(root, "--no-walk", feed=first) < _WORTH_BYTES:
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
    ends, seen, waiting = set(), set(), [*peeled.split(), *(tip for checkout in checkouts for tip in checkout.tips)]
    while waiting:
        if (id := waiting.pop()) in parents and id not in seen:
            seen.add(id)
            if first.issuperset(parents[id]):
                waiting += parents[id]
            else:
                ends.add(id)
    return Cut(sorted(ends), later)


def _first(root: Path, checkouts: list[Checkout]) -> set[str]:
    """The commits that the work needs at once."""
    own, heads = checkouts[0], [checkout.head for checkout in checkouts if checkout.head]
    tip, latest = _weight(root, "--no-walk", feed=heads), _commits(root, f"-n{_RECENT[0]}", feed=heads[:1])
    recent = (latest[:n] + _commits(root, "--no-walk", "--merges", "--parents", feed=latest[:n]) for n in _RECENT)
    fitting = (ids for ids in recent if _weight(root, "--no-walk", feed=heads + ids) < tip + _RECENT_BYTES)
    found = {*heads, *next(fitting, [])}
    # These are of no use without their parents.
    resting = [id for checkout in checkouts for id in checkout.pinned] + [id for id, _ in own.stashes]
    if git(root, "for-each-ref", "--count=1", "refs/remotes"):
        resting += _commits(root, "--branches", "--not", "--remotes", feed=heads)
    found.update(_commits(root, "--no-walk", "--parents", feed=resting) if resting else [])
    found.update(_commits(root, f"-n{_MOST_FROM_UPSTREAM}", "--boundary", "HEAD..@{upstream}"))
    for checkout in (checkout for checkout in checkouts if checkout.head and checkout.pinned):
        found.update(git(root, "merge-base", "--all", checkout.head or "", *checkout.pinned, allow=[1]).split())
    return {id.removeprefix("-") for id in found}


def apply(cut: Cut, checkout: Checkout, in_use: set[str | None]) -> None:
    """Make it what the receiver is to have. A ref that has moved since the cut, or is checked out, goes at once."""
    checkout.shallow = "".join(f"{id}\n" for id in cut.boundary)
    hide(cut, checkout, in_use)


def hide(cut: Cut, checkout: Checkout, in_use: set[str | None]) -> None:
    waiting = {name for name, id in cut.refs.items() if checkout.refs.get(name) == id and name not in in_use}
    checkout.refs = {name: id for name, id in checkout.refs.items() if name not in waiting}


def pack_rest(root: Path, cut: Cut, have: list[str], output: IO[bytes]) -> None:
    trees = git(root, "rev-parse", *(f"{id}^{{tree}}" for id in cut.boundary[:100])).split()
    wanted = present(root, cut.tips)
    objects.pack(root, wanted, [*trees, *present(root, have)], False, output)


def deepen(repo: Repo, cut: Cut, pack: Path) -> None:
    """Can be repeated. A ref that the session has made under the same name stays."""
    objects.unpack(repo.root, pack, False)
    feed = "".join(f"{id}\n" for id in cut.boundary)
    git(repo.root, "rev-list", "--quiet", "--objects", "--stdin", feed=feed, env={"GIT_SHALLOW_FILE": os.devnull})
    path, whole = repo.common / "shallow", set(cut.boundary)
    if path.exists():
        # git's own lock, which a fetch of the session's may hold.
        with open(lock := path.with_suffix(".lock"), "x") as draft:
            draft.writelines(left := [f"{id}\n" for id in path.read_text().split() if id not in whole])
        lock.replace(path)
        if not left:
            path.unlink()
    taken = set(git(repo.root, "for-each-ref", "--format=%(refname)").split())
    here = present(repo.root, cut.tips)
    # No ref can lie below another.
    above = {name.rsplit("/", depth)[0] for name in taken for depth in range(name.count("/"))}
    free = [
        n for n in cut.refs if n not in above and taken.isdisjoint(n.rsplit("/", d)[0] for d in range(n.count("/")))
    ]
    orders = "".join(f"create {name}\0{cut.refs[name]}\0" for name in free if cut.refs[name] in here)
    git(repo.root, "update-ref", "-z", "--stdin", feed=orders, env=AS_HANDOFF)
    for name in (name for name in free if cut.refs[name].startswith("ref: ")):
        git(repo.root, "symbolic-ref", "--", name, cut.refs[name].removeprefix("ref: "), env=AS_HANDOFF)
