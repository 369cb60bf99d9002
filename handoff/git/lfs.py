"""Finding the Git LFS objects that must travel, since they may exist nowhere else.

The working files that LFS manages are not handled here: they travel as plain bytes, like any other.
"""

from __future__ import annotations

import os
import re
from pathlib import Path

from handoff.git.checkout import GITLINK, Checkout, Listing
from handoff.git.hashing import Hasher
from handoff.git.run import git

OBJECT = re.compile(r"lfs/objects/[0-9a-f]{2}/[0-9a-f]{2}/[0-9a-f]{64}")
_POINTER_BYTES = 1024


def needed(root: Path, common: Path, checkout: Checkout, hasher: Hasher) -> Listing:
    """List the stored LFS objects that the index, or a commit that no remote has, points to."""
    if not (common / "lfs/objects").is_dir():
        return {}
    unpushed = git(
        root,
        *("rev-list", "--objects", "--no-object-names", "--missing=allow-any", "--stdin", "--not", "--remotes"),
        feed="".join(f"{tip}\n" for tip in checkout.tips),
    )
    staged = [entry.split() for entries in checkout.index.values() for entry in entries.split(";")]
    ids = {*unpushed.split(), *(id for tag, mode, id, _ in staged if mode != GITLINK and tag[0] not in "Ss")}
    sizes = git(root, "cat-file", "--batch-check", feed="\n".join(ids), allow=[128]).splitlines()
    maybe_pointers = [
        row[0] for row in map(str.split, sizes) if row[1] == "blob" and 100 < int(row[2]) < _POINTER_BYTES
    ]
    pointers = git(root, "cat-file", "--batch", feed="\n".join(maybe_pointers))
    stored = {}
    for oid in re.findall(r"^oid sha256:([0-9a-f]{64})$", pointers, re.M):
        name = f"lfs/objects/{oid[:2]}/{oid[2:4]}/{oid}"
        if (common / name).is_file():
            stored[name] = hasher.describe(os.path.relpath(common / name, hasher.folder), (common / name).lstat())
    return stored
