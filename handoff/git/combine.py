"""Deciding how the night's work and the laptop's own edits go together. Nothing here touches the user's repo."""

from __future__ import annotations

import hashlib
import os
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

from handoff.git import objects, run
from handoff.git.apply import Contents
from handoff.git.checkout import FOLDER, Checkout, Listing, changed, changes, hash_of, mode_of
from handoff.git.commits import commit, write_tree
from handoff.git.run import git
from handoff.git.snapshot import Repo
from handoff.git.writer import Pour

_MERGE_BYTES = 8 << 20
Resolve = Callable[[str, str, str, str], str | None]


@dataclass
class Plan:
    target: Checkout
    # Why the two sides cannot be combined; empty if they can.
    overlaps: list[str] = field(default_factory=list)
    # The text of files that both sides edited, by hash.
    merged: dict[str, bytes] = field(default_factory=dict)
    remarks: list[str] = field(default_factory=list)


class _TooLarge(Exception):
    pass


class Combiner:
    def __init__(self, mine: Repo, night: Repo, contents: Contents, id: str) -> None:
        """`night` is the verified copy of the workstation's repo. It has both sides' objects, and takes new ones."""
        self._mine, self._night, self._contents, self._id = mine, night, contents, id

    def plan(self, base: Checkout, ours: Checkout, theirs: Checkout) -> Plan:
        self._plan = plan = Plan(replace(ours, lfs=theirs.lfs))
        if ours.branch not in (base.branch, theirs.branch):
            plan.overlaps.append(f"you moved to {_short(ours.branch)}")
            return plan
        files = [{name: file for name, file in side.files.items() if file != FOLDER} for side in (base, ours, theirs)]
        plan.target.files = self._three_way(*files, resolve=self._merge_file)
        plan.target.index = self._three_way(base.index, ours.index, theirs.index, resolve=self._merge_entry)
        if base.state not in (ours.state, theirs.state) and ours.state != theirs.state:
            plan.overlaps.append("both sides are in the middle of a merge or rebase")
        plan.target.state = ours.state if theirs.state == base.state else theirs.state
        plan.target.stashes = ours.stashes + [
            stash for stash in theirs.stashes if stash not in base.stashes + ours.stashes
        ]
        if set(theirs.shallow.split()) - {*base.shallow.split(), *ours.shallow.split()}:
            plan.overlaps.append("the session fetched only part of a history")
        self._plan_head(base, ours, theirs)
        self._plan_other_refs(base, ours, theirs)
        self._check_room(ours, theirs)
        plan.overlaps = list(dict.fromkeys(plan.overlaps))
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

    def _merge_file(self, name: str, base: str, ours: str, theirs: str) -> str | None:
        mode = _pick(*(file.partition(" ")[0] for file in (base, ours, theirs)))
        if mode is None or any(mode_of(file) >> 12 != 0o10 for file in (base, ours, theirs)):
            return None
        if hash := _pick(hash_of(base), hash_of(ours), hash_of(theirs)):
            return f"{mode} {hash}"
        path = self._mine.root / name
        small = path.stat().st_size <= _MERGE_BYTES
        text = self._merge_text(
            path.read_bytes() if small else None, self._read(hash_of(base)), self._read(hash_of(theirs))
        )
        if text is None:
            return None
        hash = hashlib.new(self._night.object_format, b"blob %d\0%s" % (len(text), text)).hexdigest()
        self._plan.merged[hash] = text
        return f"{mode} {hash}"

    def _merge_entry(self, _: str, *entries: str) -> str | None:
        if any(";" in entry or not entry.startswith("H 100") for entry in entries):
            return None
        mode, (base, ours, theirs) = _pick(*(entry[2:8] for entry in entries)), (entry[9:-2] for entry in entries)
        id = _pick(base, ours, theirs)
        if id is None and (text := self._merge_text(*map(self._read, (ours, base, theirs)))) is not None:
            id = git(self._night.root, "hash-object", "-w", "--no-filters", "--stdin", feed=os.fsdecode(text)).strip()
        return f"H {mode} {id} 0" if mode and id else None

    def _read(self, hash: str) -> bytes | None:
        text = bytearray()

        def collect(chunk: bytes) -> None:
            text.extend(chunk)
            if len(text) > _MERGE_BYTES:
                raise _TooLarge

        def drain(pour: Pour) -> bytes | None:
            try:
                pour(collect)
            except _TooLarge:
                return None
            return bytes(text)

        if pour := self._contents(hash):
            return drain(pour)
        return next(map(drain, objects.blobs(self._night.root, list(run.present(self._night.root, [hash])))), None)

    def _merge_text(self, *texts: bytes | None) -> bytes | None:
        """Ours, the base and theirs. None if they overlap, or are not text."""
        with tempfile.TemporaryDirectory() as folder:
            paths = [Path(folder, str(number)) for number in range(3)]
            for path, text in zip(paths, texts, strict=True):
                if text is None:
                    return None
                path.write_bytes(text)
            process = run.start(self._night.root, "merge-file", "-q", "-p", *map(str, paths))
            merged, _ = process.communicate()
        return None if process.returncode else merged

    def _reaches(self, tip: str | None, ancestor: str | None) -> bool:
        if ancestor is None or tip is None:
            return ancestor is None
        return not git(self._night.root, "rev-list", "-n1", ancestor, f"^{tip}", "--")

    def _plan_head(self, base: Checkout, ours: Checkout, theirs: Checkout) -> None:
        plan, branch = self._plan, theirs.branch
        head = theirs.head
        if branch != ours.branch:
            taken = ours.refs.get(branch or "") not in (base.refs.get(branch or ""), theirs.head)
            taken |= branch is not None and _nests(branch, ours.refs)
            if ours.head != base.head or taken or branch in self._checked_out_elsewhere():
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
        fork = git(self._night.root, "merge-base", ours.head, theirs.head).strip()
        tree = self._three_way(*map(self._night.tree, (fork, ours.head, theirs.head)), resolve=self._merge_entry)
        self._plan.remarks.append(
            f"Both sides committed to {_short(ours.branch)} in {self._mine.root.name}: a merge commit joins them."
        )
        message = f"Merge the work of handoff {self._id}"
        return commit(self._night, write_tree(self._night, tree), [ours.head, theirs.head], message, author=self._mine)

    def _checked_out_elsewhere(self) -> set[str]:
        heads = [self._mine.common / "HEAD", *self._mine.common.glob("worktrees/*/HEAD")]
        return {
            head.read_text(errors="surrogateescape")[5:].strip() for head in heads if head.parent != self._mine.git_dir
        }

    def _plan_other_refs(self, base: Checkout, ours: Checkout, theirs: Checkout) -> None:
        """A ref that cannot simply move arrives under another name. None of the user's is deleted."""
        target, busy = self._plan.target, self._checked_out_elsewhere()
        target.refs = refs = dict(ours.refs)
        for name, new in changes(base.refs, theirs.refs).items():
            own = refs.get(name)
            if new is None and name.startswith(("refs/bisect/", "refs/rewritten/")):
                refs.pop(name, None)
            if new is None or new == own or new.startswith("ref: ") or name == target.branch:
                continue
            blocked = name in busy or _nests(name, refs)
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
