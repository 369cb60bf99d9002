"""A checkout as plain data, and the compact form in which it crosses the link.

A file is "MODE HASH": its `st_mode` in octal and git's blob hash of its raw bytes, before any filter.
An index entry is "TAG MODE ID STAGE", several joined by ";" in a conflict. TAG is that of `ls-files -v`, with an
"N" after it for intent-to-add.
"""

from __future__ import annotations

import hashlib
import json
import stat
from collections import Counter
from dataclasses import dataclass, field, replace
from typing import Any

# What a listing of files has for a folder.
FOLDER = "40000 -"
# The mode of a submodule in the index.
GITLINK = "160000"
# Files, index entries or refs, by name.
Listing = dict[str, str]
# A checkout as it crosses the link: its index and files are given only where they differ from HEAD. See `shorten`.
CheckoutDelta = dict[str, Any]


def mode_of(file: str) -> int:
    """Return the `st_mode` of a listed file."""
    return int(file.partition(" ")[0], 8)


def hash_of(file: str) -> str:
    """Return the blob hash of a listed file."""
    return file.rpartition(" ")[2]


def git_mode(file: str) -> str:
    """Return the mode that git would record for a listed file: that of a link, a program or a plain file."""
    mode = mode_of(file)
    if stat.S_ISLNK(mode):
        return "120000"
    return "100755" if mode & stat.S_IXUSR else "100644"


def as_entry(file: str) -> str:
    """Return the index entry that a listed file would get if it were added with no filter."""
    return f"H {git_mode(file)} {hash_of(file)} 0"


def entry_mode(entry: str) -> str:
    """Return the mode in an index entry that is neither a conflict nor an intent to add."""
    return entry[2:8]


def entry_id(entry: str) -> str:
    """Return the object id in an index entry that is neither a conflict nor an intent to add."""
    return entry[9:-2]


def is_regular(file: str) -> bool:
    """Return whether a listed file is a regular one, and not a link or a folder."""
    return stat.S_ISREG(mode_of(file))


@dataclass
class Checkout:
    """A snapshot of a checkout: its refs, stashes, index and files, and any merge or rebase under way."""

    object_format: str = "sha1"
    # The commit that is checked out, or None on a branch that has none yet.
    head: str | None = None
    # The full name of the current branch, or None if HEAD is detached.
    branch: str | None = None
    # An object id, or "ref: NAME" for a symbolic ref.
    refs: Listing = field(default_factory=dict)
    # Id and message, oldest first.
    stashes: list[list[str]] = field(default_factory=list)
    index: Listing = field(default_factory=dict)
    files: Listing = field(default_factory=dict)
    # Files of the git folder: a merge or rebase under way, the sparse patterns.
    state: Listing = field(default_factory=dict)

    # The fields from here on are carried along, but two checkouts are not compared by them.

    # Git LFS objects that may exist nowhere else.
    lfs: Listing = field(default_factory=dict)
    # The git settings that travel, each as key and value.
    config: list[list[str]] = field(default_factory=list)
    # The user's global ignore rules, and those of `info/exclude`.
    excludes: str = ""
    # The text of git's `shallow` file.
    shallow: str = ""
    # Further objects that the state files name.
    pinned: list[str] = field(default_factory=list)

    @property
    def tips(self) -> list[str]:
        """List the objects that HEAD, the refs, the stashes and the state files point to."""
        named = [self.head or "", *self.refs.values(), *(id for id, _ in self.stashes), *self.pinned]
        return sorted({id for id in named if id and not id.startswith("ref: ")})

    @property
    def partial(self) -> bool:
        """Return whether this is a partial clone, which may lack objects."""
        return any(key.endswith((".promisor", ".partialclone")) for key, _ in self.config)

    def digest(self) -> str:
        """Return a hash that is the same for two checkouts exactly if they have no `differences`."""
        digest = hashlib.sha256(json.dumps([self.head, self.branch, self.stashes]).encode())
        for listing in (self.refs, self.index, self.files, self.state):
            # The order of a listing depends on how it was made, so sort. Folders hold no bytes.
            rows = sorted(f"{name}\0{value}\0" for name, value in listing.items() if value != FOLDER)
            digest.update("".join(rows).encode(errors="surrogateescape") + b"\1")
        return digest.hexdigest()

    def differences(self, other: Checkout) -> list[str]:
        """List what differs between the two checkouts, such as "head" or "files: README.md"."""
        differing = [name for name in ("head", "branch", "stashes") if getattr(self, name) != getattr(other, name)]
        for name in ("refs", "index", "files", "state"):
            ours = getattr(self, name)
            theirs = getattr(other, name)
            keys = [key for key in changes(ours, theirs) if ours.get(key, FOLDER) != theirs.get(key, FOLDER)]
            differing += [f"{name}: {key}" for key in keys]
        return differing


def changes(old: Listing, new: Listing) -> dict[str, str | None]:
    """Return the edits that turn the listing `old` into `new`. A value of None deletes that name."""
    if old == new:
        return {}
    differing: dict[str, str | None] = {name: value for name, value in new.items() if old.get(name) != value}
    return differing | dict.fromkeys(old.keys() - new.keys())


def changed(old: Listing, edits: dict[str, str | None]) -> Listing:
    """Return a copy of the listing with these edits made."""
    new = dict(old)
    for name, value in edits.items():
        if value is None:
            new.pop(name, None)
        else:
            new[name] = value
    return new


def without_folders(files: Listing) -> Listing:
    """Return the listing without its folders."""
    return {name: file for name, file in files.items() if file != FOLDER}


def clean_files(index: Listing, modes: dict[str, str]) -> Listing:
    """Return the files that a checkout with this index has if nothing is edited."""
    return {
        path: f"{modes[entry_mode(entry)]} {entry_id(entry)}"
        for path, entry in index.items()
        # Neither skipped by a sparse checkout, nor in conflict, nor a submodule.
        if entry.startswith("H ") and entry.endswith("0") and entry_mode(entry) in modes
    }


def usual_modes(files: Listing) -> dict[str, str]:
    """Return, for each of git's modes, the mode that most such files have on the disk."""
    modes = {"100644": "100644", "100755": "100755", "120000": "120000"}
    for mode, _ in reversed(Counter(file[:6] for file in files.values()).most_common()):
        if mode.startswith("10"):
            modes[git_mode(mode)] = mode
    return modes


def shorten(checkout: Checkout, tree: Listing) -> CheckoutDelta:
    """Return the checkout as a delta: its index as changes to HEAD's `tree`, and its files as changes to the index."""
    modes = usual_modes(checkout.files)
    return vars(checkout) | {
        "modes": modes,
        "index": changes(tree, checkout.index),
        "files": changes(clean_files(checkout.index, modes), checkout.files),
    }


def restore(delta: CheckoutDelta, tree: Listing) -> Checkout:
    """Return the checkout that a delta stands for, given the `tree` of its HEAD."""
    index = changed(tree, delta["index"])
    files = changed(clean_files(index, delta["modes"]), delta["files"])
    return replace(outline(delta), index=index, files=files)


def outline(delta: CheckoutDelta) -> Checkout:
    """Return a delta's checkout without its index and files, which cannot be restored without git's objects."""
    return Checkout(**{key: value for key, value in delta.items() if key not in ("modes", "index", "files")})


def staged_objects(delta: CheckoutDelta) -> set[str]:
    """Return the objects that a delta's index has in place of HEAD's."""
    entries = [entry.split() for entries in delta["index"].values() if entries for entry in entries.split(";")]
    return {id for _, mode, id, _ in entries if mode != GITLINK}
