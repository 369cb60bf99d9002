"""Everything that makes a checkout what it is, and its short form for the link.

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

FOLDER = "40000 -"
GITLINK = "160000"
Listing = dict[str, str]


def mode_of(file: str) -> int:
    return int(file.partition(" ")[0], 8)


def hash_of(file: str) -> str:
    return file.rpartition(" ")[2]


def git_mode(file: str) -> str:
    mode = mode_of(file)
    return "120000" if stat.S_ISLNK(mode) else "100755" if mode & stat.S_IXUSR else "100644"


def as_entry(file: str) -> str:
    """The index entry of these bytes, with no filter."""
    return f"H {git_mode(file)} {hash_of(file)} 0"


@dataclass
class Checkout:
    object_format: str = "sha1"
    head: str | None = None
    branch: str | None = None
    # An object id, or "ref: NAME" for a symbolic ref.
    refs: Listing = field(default_factory=dict)
    # Id and message, oldest first.
    stashes: list[list[str]] = field(default_factory=list)
    index: Listing = field(default_factory=dict)
    files: Listing = field(default_factory=dict)
    # Files of the git folder: a merge or rebase under way, the sparse patterns.
    state: Listing = field(default_factory=dict)
    # What follows is carried, but is no part of what two checkouts are compared by.
    lfs: Listing = field(default_factory=dict)
    config: list[list[str]] = field(default_factory=list)
    excludes: str = ""
    shallow: str = ""
    # Further objects that the state files name.
    pinned: list[str] = field(default_factory=list)

    @property
    def tips(self) -> list[str]:
        named = [self.head or "", *self.refs.values(), *(id for id, _ in self.stashes), *self.pinned]
        return sorted({id for id in named if id and not id.startswith("ref: ")})

    @property
    def partial(self) -> bool:
        return any(key.endswith((".promisor", ".partialclone")) for key, _ in self.config)

    def digest(self) -> str:
        digest = hashlib.sha256(json.dumps([self.head, self.branch, self.stashes]).encode())
        for listing in (self.refs, self.index, self.files, self.state):
            # The order of a listing depends on how it was made, so sort. Folders hold no bytes.
            rows = sorted(f"{name}\0{value}\0" for name, value in listing.items() if value != FOLDER)
            digest.update("".join(rows).encode(errors="surrogateescape") + b"\1")
        return digest.hexdigest()

    def differences(self, other: Checkout) -> list[str]:
        found = [name for name in ("head", "branch", "stashes") if getattr(self, name) != getattr(other, name)]
        for name in ("refs", "index", "files", "state"):
            ours, theirs = getattr(self, name), getattr(other, name)
            keys = [key for key in changes(ours, theirs) if ours.get(key, FOLDER) != theirs.get(key, FOLDER)]
            found += [f"{name}: {key}" for key in keys]
        return found


def changes(old: Listing, new: Listing) -> dict[str, str | None]:
    """What turns `old` into `new`; None deletes."""
    if old == new:
        return {}
    differing: dict[str, str | None] = {name: value for name, value in new.items() if old.get(name) != value}
    return differing | dict.fromkeys(old.keys() - new.keys())


def changed(old: Listing, edits: dict[str, str | None]) -> Listing:
    new = dict(old)
    for name, value in edits.items():
        if value is None:
            new.pop(name, None)
        else:
            new[name] = value
    return new


def without_folders(files: Listing) -> Listing:
    return {name: file for name, file in files.items() if file != FOLDER}


def clean_files(index: Listing, modes: dict[str, str]) -> Listing:
    """The files of a checkout in which nothing is edited."""
    return {
        path: modes[entry[2:8]] + entry[8:-2]
        for path, entry in index.items()
        if entry[0] == "H" and entry[-1] == "0" and entry[2:8] in modes
    }


def usual_modes(files: Listing) -> dict[str, str]:
    """For each of git's modes, the one that most such files have on the disk."""
    modes = {"100644": "100644", "100755": "100755", "120000": "120000"}
    for mode, _ in reversed(Counter(file[:6] for file in files.values()).most_common()):
        if mode.startswith("10"):
            modes[git_mode(mode)] = mode
    return modes


def shorten(checkout: Checkout, tree: Listing) -> dict[str, Any]:
    """The index as changes to HEAD's `tree`, and the files as changes to the index."""
    modes = usual_modes(checkout.files)
    return vars(checkout) | {
        "modes": modes,
        "index": changes(tree, checkout.index),
        "files": changes(clean_files(checkout.index, modes), checkout.files),
    }


def restore(short: dict[str, Any], tree: Listing) -> Checkout:
    index = changed(tree, short["index"])
    files = changed(clean_files(index, short["modes"]), short["files"])
    return replace(outline(short), index=index, files=files)


def outline(short: dict[str, Any]) -> Checkout:
    """All but the index and the files, which cannot be restored without the objects."""
    return Checkout(**{key: value for key, value in short.items() if key not in ("modes", "index", "files")})


def staged_objects(short: dict[str, Any]) -> set[str]:
    """Return the objects that a short checkout's index has in place of HEAD's."""
    entries = [entry.split() for entries in short["index"].values() if entries for entry in entries.split(";")]
    return {id for _, mode, id, _ in entries if mode != GITLINK}
