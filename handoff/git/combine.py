"""Deciding how the workstation's work and the laptop's own edits go together. Nothing here touches the user's repo."""

from __future__ import annotations

import os
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

from handoff.core.text import some
from handoff.git import worktrees
from handoff.git.checkout import (
    FOLDER,
    Checkout,
    Listing,
    as_entry,
    changed,
    changes,
    hash_of,
    mode_of,
    without_folders,
)
from handoff.git.commits import commit, write_tree
from handoff.git.discards import Discards
from handoff.git.run import git
from handoff.git.signing import NotSigned, Signer
from handoff.git.snapshot import Repo
from handoff.git.texts import Texts, on_disk

_OF_ONE_WORKTREE = ("refs/bisect/", "refs/rewritten/")
Resolve = Callable[[str, str, str, str], str | None]


@dataclass
class Plan:
    # What both sides started from.
    base: Checkout
    target: Checkout
    # Why the two sides cannot be combined; empty if they can.
    overlaps: list[str] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)
    # Files from which the session discarded uncommitted work that it was sent.
    discarded: list[str] = field(default_factory=list)
    # The user's refs that move to where they no longer reach what they did.
    rewound: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Sharing:
    """How a checkout stands among the worktrees of its repo that come home with it."""

    # Whether it is the one that looks after the refs and stashes, which they share.
    owner: bool = True
    # The others, with the branch that each is to have.
    others: dict[Path, str | None] = field(default_factory=dict)


class Combiner:
    def __init__(
        self, mine: Repo, returned: Repo, texts: Texts, id: str, sharing: Sharing, signer: Signer | None
    ) -> None:
        """`returned` is the verified copy of the workstation's repo. It has both sides' objects, and takes new ones.

        `signer` is given if a merge commit must be signed.
        """
        self._signer = signer
        self._mine, self._returned, self._texts, self._id, self._sharing = mine, returned, texts, id, sharing
        places = worktrees.branches(mine)
        self._busy = {name for name, path in places.items() if path != mine.root and path not in sharing.others}

    def plan(self, sent: Checkout, ours: Checkout, theirs: Checkout, others: list[tuple[str, str]]) -> Plan:
        discards = Discards(sent, self._returned, self._texts)
        base = discards.base(ours, self._mine, others)
        self._plan = plan = Plan(base, replace(ours, lfs=theirs.lfs))
        if ours.branch not in (base.branch, theirs.branch):
            plan.overlaps.append(f"you moved to {_short(ours.branch)}")
            return plan
        files = [without_folders(side.files) for side in (base, ours, theirs)]
        plan.target.files = self._three_way(*files, resolve=self._merge_file)
        plan.target.index = self._merge_entries(base.index, ours.index, theirs.index)
        if base.state not in (ours.state, theirs.state) and ours.state != theirs.state:
            plan.overlaps.append("both sides are in the middle of a merge or rebase")
        plan.target.state = ours.state if theirs.state == base.state else theirs.state
        if self._sharing.owner:
            known = base.stashes + ours.stashes
            plan.target.stashes = ours.stashes + [stash for stash in theirs.stashes if stash not in known]
        if set(theirs.shallow.split()) - {*base.shallow.split(), *ours.shallow.split()}:
            plan.overlaps.append("the session fetched only part of a history")
        self._plan_head(base, ours, theirs)
        self._plan_other_refs(base, ours, theirs)
        self._check_room(ours, theirs)
        plan.overlaps = list(dict.fromkeys(plan.overlaps))
        plan.discarded = sorted(name for name in discards.files(theirs, self._returned) if name in sent.files)
        moves = {name: id for name, id in changes(ours.refs, plan.target.refs).items() if id and name in ours.refs}
        plan.rewound = [name for name, id in moves.items() if self._rewinds(name, ours.refs[name], id)]
        if back := [name for name in changes(sent.files, base.files) if ours.files.get(name) != theirs.files.get(name)]:
            plan.remarks.append(f"You had stashed or discarded the session's work in {some(back)}. It is back.")
        return plan

    def _three_way(self, base: Listing, ours: Listing, theirs: Listing, *, resolve: Resolve) -> Listing:
        edits = changes(base, theirs)
        for name, new in list(edits.items()):
            if ours.get(name) not in (base.get(name), new):
                both = name in base and name in ours and new is not None
                edits[name] = resolve(name, base[name], ours[name], new or "") if both else None
                if edits[name] is None:
                    self._plan.overlaps.append(f"both sides changed {name}")
        return changed(ours, edits)

    def _merge_entries(self, base: Listing, ours: Listing, theirs: Listing) -> Listing:
        """Both sides may have staged or committed the same uncommitted work. Then that is what they started from."""
        later: dict[str, str | None] = {}
        for name, new in changes(base, theirs).items():
            if ours.get(name) not in (base.get(name), new):
                entries = (base.get(name, ""), ours.get(name, ""), new or "")
                file = self._plan.base.files.get(name, FOLDER)
                if not self._merge_entry(name, *entries):
                    later[name] = None if file == FOLDER else as_entry(file)
        return self._three_way(changed(base, later), ours, theirs, resolve=self._merge_entry)

    def _merge_file(self, name: str, base: str, ours: str, theirs: str) -> str | None:
        mode = _pick(*(file.partition(" ")[0] for file in (base, ours, theirs)))
        if mode is None or any(mode_of(file) >> 12 != 0o10 for file in (base, ours, theirs)):
            return None
        if hash := _pick(hash_of(base), hash_of(ours), hash_of(theirs)):
            return f"{mode} {hash}"
        texts = self._texts
        text = texts.merge(on_disk(self._mine.root / name), texts.read(hash_of(base)), texts.read(hash_of(theirs)))
        return None if text is None else f"{mode} {texts.add(text)}"

    def _merge_entry(self, _: str, *entries: str) -> str | None:
        if any(";" in entry or not entry.startswith("H 100") for entry in entries):
            return None
        mode, (base, ours, theirs) = _pick(*(entry[2:8] for entry in entries)), (entry[9:-2] for entry in entries)
        id, texts = _pick(base, ours, theirs), self._texts
        if id is None and (text := texts.merge(texts.read(ours), texts.read(base), texts.read(theirs))) is not None:
            id = git(
                self._returned.root, "hash-object", "-w", "--no-filters", "--stdin", feed=os.fsdecode(text)
            ).strip()
        return f"H {mode} {id} 0" if mode and id else None

    def _reaches(self, tip: str | None, ancestor: str | None) -> bool:
        if ancestor is None or tip is None:
            return ancestor is None
        return not git(self._returned.root, "rev-list", "-n1", ancestor, f"^{tip}", "--")

    def _rewinds(self, name: str, old: str, new: str) -> bool:
        """A tag may name any kind of object, and is not meant to move at all."""
        return not old.startswith("ref: ") and (name.startswith("refs/tags/") or not self._reaches(new, old))

    def _plan_head(self, base: Checkout, ours: Checkout, theirs: Checkout) -> None:
        plan, branch = self._plan, theirs.branch
        head = theirs.head
        if branch != ours.branch:
            taken = ours.refs.get(branch or "") not in (base.refs.get(branch or ""), theirs.head)
            taken |= branch is not None and _nests(branch, ours.refs)
            # A run that was cut may have moved the branch, and not yet HEAD.
            committed = ours.head not in (base.head, theirs.refs.get(ours.branch or "", base.head))
            if committed or taken or branch in self._busy:
                plan.overlaps.append(f"the session moved to {_short(branch)}, and that cannot be followed here")
        elif theirs.head in (base.head, ours.head):
            head = ours.head
        elif ours.head != base.head:
            head = self._join(base, ours, theirs)
        if head != ours.head and ours.state != base.state and ours.state != theirs.state:
            plan.overlaps.append("you are in the middle of a merge or rebase")
        if theirs.state != base.state and ours.head not in (base.head, theirs.head):
            plan.overlaps.append("the session is in the middle of a merge or rebase, and you have committed")
        plan.target.branch, plan.target.head = branch, head

    def _join(self, base: Checkout, ours: Checkout, theirs: Checkout) -> str | None:
        """Both sides moved the branch. A commit that one of them dropped must not come back with the other."""
        if ours.head and self._reaches(ours.head, theirs.head) and self._reaches(theirs.head, base.head):
            return ours.head
        if not (base.head and ours.head and theirs.head) or not all(
            self._reaches(s.head, base.head) for s in (ours, theirs)
        ):
            self._plan.overlaps.append(f"both sides changed {_short(ours.branch)}, and one rewrote its history")
            return ours.head
        if self._reaches(theirs.head, ours.head):
            return theirs.head
        fork = git(self._returned.root, "merge-base", ours.head, theirs.head).strip()
        tree = self._merge_entries(*map(self._returned.tree, (fork, ours.head, theirs.head)))
        self._plan.remarks.append(
            f"Both sides committed to {_short(ours.branch)} in {self._mine.root.name}: a merge commit joins them."
        )
        message = f"Merge the work of handoff {self._id}"
        merged, parents = write_tree(self._returned, tree), [ours.head, theirs.head]
        # A plan with overlaps is not carried out, so nobody is asked for a key.
        if self._signer is None or self._plan.overlaps:
            return commit(self._returned, merged, parents, message, author=self._mine)
        try:
            return self._signer.commit(self._mine, self._returned, merged, parents, message)
        except NotSigned as why:
            branch = _short(ours.branch)
            self._plan.overlaps.append(f"both sides committed to {branch}, and a merge could not be signed ({why})")
            return ours.head

    def _plan_other_refs(self, base: Checkout, ours: Checkout, theirs: Checkout) -> None:
        """A ref that cannot simply move arrives under another name. None of the user's is deleted."""
        target, planned = self._plan.target, {self._plan.target.branch, *self._sharing.others.values()}
        target.refs = refs = dict(ours.refs)
        for name, new in changes(base.refs, theirs.refs).items():
            own = refs.get(name)
            if not self._sharing.owner and not name.startswith(_OF_ONE_WORKTREE):
                continue
            if new is None and name.startswith(_OF_ONE_WORKTREE):
                refs.pop(name, None)
            if new is None or new == own or new.startswith("ref: ") or name in planned:
                continue
            blocked = name in self._busy or _nests(name, refs)
            movable = own == base.refs.get(name) or (name.startswith("refs/heads/") and self._reaches(new, own))
            if movable and not blocked:
                refs[name] = new
            elif not name.startswith("refs/remotes/"):
                _, kind, rest = name.split("/", 2)
                refs[f"refs/{kind}/handoff-{self._id}/{rest}"] = new
                self._plan.remarks.append(f"The session's {rest} is here as handoff-{self._id}/{rest}.")
        if target.branch and target.head:
            refs[target.branch] = target.head

    def _check_room(self, ours: Checkout, theirs: Checkout) -> None:
        """A returning file never lands on something that no snapshot holds, such as an ignored folder."""
        root, files = self._mine.root, self._plan.target.files
        arriving = [name for name, file in changes(ours.files, files).items() if file]
        for name in arriving:
            parents = [name[:at] for at, letter in enumerate(name) if letter == "/"]
            blocking = [up for up in parents if up in files or (up not in ours.files and _is_no_folder(root / up))]
            if ours.files.get(name) == FOLDER:
                inside = [
                    os.path.join(folder, each)
                    for folder, folders, names in os.walk(root / name)
                    for each in names + folders
                ]
                leaving = {name for name in ours.files if name not in files and ours.files[name] != FOLDER}
                blocking += [
                    name for path in inside if _is_no_folder(Path(path)) and os.path.relpath(path, root) not in leaving
                ]
            self._plan.overlaps += [f"{other} is in the way of {name}" for other in blocking[:1]]
        # The user's folders stay, unless a file takes their place.
        files |= {
            name: FOLDER
            for name, file in ours.files.items()
            if file == FOLDER and name not in files and not _is_below(name, files)
        }
        taken = [name for name, file in theirs.files.items() if file == FOLDER and name not in ours.files]
        files |= {
            name: FOLDER
            for name in taken
            if name not in files
            and not _is_below(name, files)
            and not any(_is_no_folder(root / up) for up in (Path(name), *Path(name).parents))
        }


def _is_no_folder(path: Path) -> bool:
    return path.is_symlink() or (path.exists() and not path.is_dir())


def _nests(name: str, refs: Listing) -> bool:
    """git cannot hold both `fix` and `fix/login`."""
    return any(other.startswith(f"{name}/") or name.startswith(f"{other}/") for other in refs)


def _is_below(name: str, files: Listing) -> bool:
    return any(files.get(str(up), FOLDER) != FOLDER for up in Path(name).parents)


def _pick(base: str, ours: str, theirs: str) -> str | None:
    """The side that changed, if only one did."""
    return theirs if ours in (base, theirs) else ours if theirs == base else None


def _short(branch: str | None) -> str:
    return branch.removeprefix("refs/heads/") if branch else "a detached HEAD"
