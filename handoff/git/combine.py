"""Deciding how the session's work on the workstation and the laptop's own edits go together.

This is a three-way merge of whole checkouts: files, index, refs and stashes. `ours` is the user's checkout as it is
now, `theirs` is the session's, and `base` is what both started from. The result is a `Plan`. Nothing here writes to the
user's repo.
"""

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
    entry_id,
    entry_mode,
    hash_of,
    is_regular,
    without_folders,
)
from handoff.git.commits import commit, write_tree
from handoff.git.discards import Discards
from handoff.git.run import git
from handoff.git.signing import NotSigned, Signer
from handoff.git.snapshot import Repo
from handoff.git.texts import Texts, on_disk

# Refs that linked worktrees do not share.
_OF_ONE_WORKTREE = ("refs/bisect/", "refs/rewritten/")
# Given a name, and its base, our and their version, gives the merged version, or None if there is none.
Resolve = Callable[[str, str, str, str], str | None]


@dataclass
class Plan:
    """What `back` is to do to one checkout, or why it cannot."""

    # What both sides started from.
    base: Checkout
    # What the user's checkout is to become.
    target: Checkout
    # Why the two sides cannot be combined; empty if they can.
    overlaps: list[str] = field(default_factory=list)
    # Sentences for the user, about what was done.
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
    """Makes the plan for one of the user's checkouts."""

    def __init__(
        self, mine: Repo, returned: Repo, texts: Texts, id: str, sharing: Sharing, signer: Signer | None
    ) -> None:
        """Prepare to plan for the user's checkout `mine`, as part of the handoff `id`.

        `returned` is the verified copy of the workstation's repo. It has both sides' objects, and takes new ones.

        `signer` is given if a merge commit must be signed.
        """
        self._signer = signer
        self._mine = mine
        self._returned = returned
        self._texts = texts
        self._id = id
        self._sharing = sharing
        places = worktrees.branches(mine)
        self._busy = {name for name, path in places.items() if path != mine.root and path not in sharing.others}

    def plan(
        self, sent: Checkout, ours: Checkout, theirs: Checkout, others: list[tuple[str, str]], is_clean: bool
    ) -> Plan:
        """Return the plan that combines both sides' changes to the checkout that was `sent`.

        `others` has the commits before and after each other session that has come back to this checkout meanwhile.
        `is_clean` says that `sent` has no uncommitted work, whatever filters have made of its files.
        """
        discards = Discards(sent, self._returned, self._texts)
        # A plain folder has no commit to go back to, so a file that is gone from it was deleted, and not put away.
        is_plain = self._returned.is_plain
        base = sent if is_plain or is_clean else discards.base(ours, self._mine, others)
        self._plan = plan = Plan(base, replace(ours, lfs=theirs.lfs))
        if ours.branch not in (base.branch, theirs.branch):
            plan.overlaps.append(f"you moved to {_branch_name(ours.branch)}")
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
        self._check_room(ours)
        self._plan_folders(ours, theirs)
        if is_plain:
            self._check_staying_repos(ours)
            self._remove_empty_folders(theirs)
        elif not is_clean:
            plan.discarded = sorted(name for name in discards.files(theirs, self._returned) if name in sent.files)
        plan.overlaps = list(dict.fromkeys(plan.overlaps))
        moves = {name: id for name, id in changes(ours.refs, plan.target.refs).items() if id and name in ours.refs}
        plan.rewound = [name for name, id in moves.items() if self._rewinds(name, ours.refs[name], id)]
        restored = [name for name in changes(sent.files, base.files) if ours.files.get(name) != theirs.files.get(name)]
        if restored:
            plan.remarks.append(
                f"You had stashed or discarded work that the session had, in {some(restored)}. It is back."
            )
        return plan

    def _three_way(self, base: Listing, ours: Listing, theirs: Listing, *, resolve: Resolve) -> Listing:
        """Return `ours` with their changes. Where both changed a name and `resolve` fails, note an overlap."""
        edits = changes(base, theirs)
        for name, new in list(edits.items()):
            if ours.get(name) not in (base.get(name), new):
                both = name in base and name in ours and new is not None
                edits[name] = resolve(name, base[name], ours[name], new or "") if both else None
                if edits[name] is None:
                    self._plan.overlaps.append(both_changed(name))
        return changed(ours, edits)

    def _merge_entries(self, base: Listing, ours: Listing, theirs: Listing) -> Listing:
        """Merge three versions of an index or a tree.

        Both sides may have staged or committed the same uncommitted work. Then that is what they started from.
        """
        common_work: dict[str, str | None] = {}
        for name, new in changes(base, theirs).items():
            if ours.get(name) not in (base.get(name), new):
                entries = (base.get(name, ""), ours.get(name, ""), new or "")
                file = self._plan.base.files.get(name, FOLDER)
                if not self._merge_entry(name, *entries):
                    common_work[name] = None if file == FOLDER else as_entry(file)
        return self._three_way(changed(base, common_work), ours, theirs, resolve=self._merge_entry)

    def _merge_file(self, name: str, base: str, ours: str, theirs: str) -> str | None:
        """Merge three versions of a working file. Return None if they conflict or are not plain files."""
        mode = _pick(*(file.partition(" ")[0] for file in (base, ours, theirs)))
        if mode is None or not all(is_regular(file) for file in (base, ours, theirs)):
            return None
        if hash := _pick(hash_of(base), hash_of(ours), hash_of(theirs)):
            return f"{mode} {hash}"
        texts = self._texts
        text = texts.merge(on_disk(self._mine.root / name), texts.read(hash_of(base)), texts.read(hash_of(theirs)))
        return None if text is None else f"{mode} {texts.add(text)}"

    def _merge_entry(self, _: str, *entries: str) -> str | None:
        """Merge three versions of an index entry. Return None if they conflict or are not plain files."""
        if any(";" in entry or not entry.startswith("H 100") for entry in entries):
            return None
        mode = _pick(*(entry_mode(entry) for entry in entries))
        (base, ours, theirs) = map(entry_id, entries)
        id = _pick(base, ours, theirs)
        texts = self._texts
        if id is None:
            text = texts.merge(texts.read(ours), texts.read(base), texts.read(theirs))
            if text is not None:
                store = ("hash-object", "-w", "--no-filters", "--stdin")
                id = git(self._returned.root, *store, feed=os.fsdecode(text)).strip()
        return f"H {mode} {id} 0" if mode and id else None

    def _reaches(self, tip: str | None, ancestor: str | None) -> bool:
        """Return whether `ancestor` is in the history of `tip`. None stands for the empty history."""
        if ancestor is None or tip is None:
            return ancestor is None
        return not git(self._returned.root, "rev-list", "-n1", ancestor, f"^{tip}", "--")

    def _rewinds(self, name: str, old: str, new: str) -> bool:
        """Return whether moving the ref from `old` to `new` loses what it pointed to.

        Any move of a tag does: it may name any kind of object, and is not meant to move at all.
        """
        return not old.startswith("ref: ") and (name.startswith("refs/tags/") or not self._reaches(new, old))

    def _plan_head(self, base: Checkout, ours: Checkout, theirs: Checkout) -> None:
        """Choose the branch and the commit that will be checked out."""
        plan = self._plan
        branch = theirs.branch
        head = theirs.head
        if branch != ours.branch:
            taken = ours.refs.get(branch or "") not in (base.refs.get(branch or ""), theirs.head)
            taken |= branch is not None and _nests(branch, ours.refs)
            # A run that was cut may have moved the branch, and not yet HEAD.
            committed = ours.head not in (base.head, theirs.refs.get(ours.branch or "", base.head))
            if committed or taken or branch in self._busy:
                plan.overlaps.append(f"the session moved to {_branch_name(branch)}, and that cannot be followed here")
            else:
                move = f"from {_branch_name(ours.branch)} to {_branch_name(branch)}"
                plan.remarks.append(f"{self._mine.root.name} has followed the session {move}.")
        elif theirs.head in (base.head, ours.head):
            head = ours.head
        elif ours.head != base.head:
            head = self._join(base, ours, theirs)
        if head != ours.head and ours.state != base.state and ours.state != theirs.state:
            plan.overlaps.append("you are in the middle of a merge or rebase")
        if theirs.state != base.state and ours.head not in (base.head, theirs.head):
            plan.overlaps.append("the session is in the middle of a merge or rebase, and you have committed")
        plan.target.branch = branch
        plan.target.head = head

    def _join(self, base: Checkout, ours: Checkout, theirs: Checkout) -> str | None:
        """Return the commit for a branch that both sides moved: the later one, or a new merge of the two.

        A commit that one side dropped must not come back with the other, so a rewritten history is an overlap.
        """
        if ours.head and self._reaches(ours.head, theirs.head) and self._reaches(theirs.head, base.head):
            return ours.head
        both_went_on = all(self._reaches(side.head, base.head) for side in (ours, theirs))
        if not (base.head and ours.head and theirs.head and both_went_on):
            self._plan.overlaps.append(f"both sides changed {_branch_name(ours.branch)}, and one rewrote its history")
            return ours.head
        if self._reaches(theirs.head, ours.head):
            return theirs.head
        fork = git(self._returned.root, "merge-base", ours.head, theirs.head).strip()
        tree = self._merge_entries(*map(self._returned.tree, (fork, ours.head, theirs.head)))
        self._plan.remarks.append(
            f"Both sides committed to {_branch_name(ours.branch)} in {self._mine.root.name}: a merge commit joins them."
        )
        message = f"Merge the work of handoff {self._id}"
        merged = write_tree(self._returned, tree)
        parents = [ours.head, theirs.head]
        # A plan with overlaps is not carried out, so nobody is asked for a key.
        if self._signer is None or self._plan.overlaps:
            return commit(self._returned, merged, parents, message, author=self._mine)
        try:
            return self._signer.commit(self._mine, self._returned, merged, parents, message)
        except NotSigned as why:
            branch = _branch_name(ours.branch)
            self._plan.overlaps.append(f"both sides committed to {branch}, and a merge could not be signed ({why})")
            return ours.head

    def _plan_other_refs(self, base: Checkout, ours: Checkout, theirs: Checkout) -> None:
        """Bring the session's changes to the refs that are not checked out.

        A ref that cannot simply move arrives under another name. None of the user's is deleted.
        """
        target = self._plan.target
        planned = {self._plan.target.branch, *self._sharing.others.values()}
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
                if own and name not in base.refs:
                    self._plan.remarks.append(f"Your {_branch_name(name)} has moved forward to the session's own.")
            elif not name.startswith("refs/remotes/"):
                _, kind, rest = name.split("/", 2)
                refs[f"refs/{kind}/handoff-{self._id}/{rest}"] = new
                self._plan.remarks.append(f"The session's {rest} is here as handoff-{self._id}/{rest}.")
        if target.branch and target.head:
            refs[target.branch] = target.head

    def _check_room(self, ours: Checkout) -> None:
        """Note an overlap where a returning file would land on what no snapshot holds, such as an ignored folder."""
        root = self._mine.root
        files = self._plan.target.files
        arriving = [name for name, file in changes(ours.files, files).items() if file]
        for name in arriving:
            parents = [name[:at] for at, letter in enumerate(name) if letter == "/"]
            blocking = [
                parent
                for parent in parents
                if parent in files or (parent not in ours.files and _is_no_folder(root / parent))
            ]
            if blocking:
                self._plan.overlaps.append(f"{blocking[0]} is in the way of {name}")
            elif ours.files.get(name) == FOLDER and self._keeps_a_file(name, ours):
                self._plan.overlaps.append(f"{name} is in the way of {name}")

    def _check_staying_repos(self, ours: Checkout) -> None:
        """Note an overlap where a plain folder's new file would land in a repo that the session has never seen."""
        plan = self._plan
        arriving = [name for name, file in changes(ours.files, plan.target.files).items() if file not in (None, FOLDER)]
        sent = {folder for name in plan.base.files for folder in Path(name).parents} | {Path()}
        for folder in sorted({folder for name in arriving for folder in Path(name).parents} - sent):
            if os.path.lexists(self._mine.root / folder / ".git"):
                plan.overlaps.append(f"the session wrote into {folder}, which is a repo here that did not travel")

    def _remove_empty_folders(self, theirs: Checkout) -> None:
        """Take the empty folders out of the plan that the session has removed from a plain folder."""
        files = self._plan.target.files
        for name, file in self._plan.base.files.items():
            if file == FOLDER == files.get(name) and name not in theirs.files:
                del files[name]

    def _keeps_a_file(self, folder: str, ours: Checkout) -> bool:
        """Return whether one of the user's folders holds a file that the plan does not remove."""
        root = self._mine.root
        leaving = {name for name, file in ours.files.items() if name not in self._plan.target.files and file != FOLDER}
        inside = (Path(parent, name) for parent, folders, names in os.walk(root / folder) for name in names + folders)
        return any(_is_no_folder(path) and os.path.relpath(path, root) not in leaving for path in inside)

    def _plan_folders(self, ours: Checkout, theirs: Checkout) -> None:
        """Add both sides' folders to the plan, wherever no file is in their way."""
        root = self._mine.root
        files = self._plan.target.files
        # The user's folders stay, unless a file takes their place.
        files |= {
            name: FOLDER
            for name, file in ours.files.items()
            if file == FOLDER and name not in files and not _is_below(name, files)
        }
        their_folders = [name for name, file in theirs.files.items() if file == FOLDER and name not in ours.files]
        files |= {
            name: FOLDER
            for name in their_folders
            if name not in files
            and not _is_below(name, files)
            and not any(_is_no_folder(root / parent) for parent in (Path(name), *Path(name).parents))
        }


def both_changed(name: str) -> str:
    """Return the overlap for a file whose two versions cannot be combined."""
    return f"both sides changed {name}"


def _is_no_folder(path: Path) -> bool:
    """Return whether something other than a real folder is at the path."""
    return path.is_symlink() or (path.exists() and not path.is_dir())


def _nests(name: str, refs: Listing) -> bool:
    """Return whether the name clashes with a ref. git cannot hold both `fix` and `fix/login`."""
    return any(other.startswith(f"{name}/") or name.startswith(f"{other}/") for other in refs)


def _is_below(name: str, files: Listing) -> bool:
    """Return whether one of the name's parent folders is a file in this listing."""
    return any(files.get(str(parent), FOLDER) != FOLDER for parent in Path(name).parents)


def _pick(base: str, ours: str, theirs: str) -> str | None:
    """Return the merged value if at most one side changed it, or both changed it alike. Otherwise return None."""
    if ours in (base, theirs):
        return theirs
    return ours if theirs == base else None


def _branch_name(branch: str | None) -> str:
    return branch.removeprefix("refs/heads/") if branch else "a detached HEAD"
