"""Git LFS objects that may exist nowhere else. Working files travel as plain bytes, like any other."""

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
    """The stored objects that the index, or a commit that no remote has, points to."""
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
    small = [row[0] for row in map(str.split, sizes) if row[1] == "blob" and 100 < int(row[2]) < _POINTER_BYTES]
    found = {}
    for oid in re.findall(
        r"^oid sha256:([0-9a-f]{64})$", git(root, "cat-file", "--batch", feed="\n".join(small)), re.M
    ):
        name = f"lfs/objects/{oid[:2]}/{oid[2:4]}/{oid}"
        if (common / name).is_file():
            found[name] = hasher.describe(os.path.relpath(common / name, hasher.folder), (common / name).lstat())
    return found
