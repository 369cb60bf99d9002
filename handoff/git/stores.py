"""The workstation's stores: for each repo, the commits that its remote branches reach, kept for the next handoff.

A store is only a head start. A handoff links its objects, and so never depends on it.
"""

from __future__ import annotations

import hashlib
import os
import re
import shutil
import time
from contextlib import AbstractContextManager, suppress
from pathlib import Path

from handoff.core.errors import Failure
from handoff.git import apply, backup, objects
from handoff.git.checkout import Listing
from handoff.git.run import git
from handoff.git.snapshot import Repo
from handoff.system import dirs, files

# For all stores together.
MOST_BYTES = 2_000_000_000
MOST_DAYS = 30
_DRAFT = ".draft"


def root() -> Path:
    """Return the folder of the stores. Its number is their format's version."""
    return dirs.cache() / "stores-1"


def locked() -> AbstractContextManager[int]:
    """Return the lock under which a store is read, replaced or deleted."""
    return files.locked(dirs.state() / "stores.lock")


def folder(origin: str, place: str) -> Path:
    """Return where the store of the repo with this origin is. A repo that has none is known by its folder's name."""
    address = origin.rstrip("/").removesuffix(".git") or Path(place).name
    name = re.sub(r"[^\w-]", "_", re.split("[/:]", address)[-1], flags=re.ASCII)[:40]
    return root() / f"{name}-{hashlib.sha256(os.fsencode(address)).hexdigest()[:12]}"


def label(store: Path) -> str:
    """Return the name of a store's repo."""
    return store.name.rpartition("-")[0]


def listed() -> list[Path]:
    """List the stores."""
    return sorted(path for path in root().glob("*") if path.name != _DRAFT)


def size(store: Path) -> int:
    """Return the size of a store's objects, or zero if there is no such store."""
    return sum(path.stat().st_size for path in store.glob(".git/objects/pack/*.pack"))


def is_too_old(store: Path) -> bool:
    """Return whether the store has not been used for longer than it may be kept."""
    return time.time() - store.stat().st_mtime > MOST_DAYS * 86400


def remote_branches(checkout: Path) -> Listing:
    """Return the commit of each remote branch of a repo or store."""
    rows = git(checkout, "for-each-ref", "--format=%(refname) %(objectname) %(symref)", "refs/remotes").splitlines()
    return {name: id for name, id, target in (row.split(" ") for row in rows) if not target}


def needed_bytes(repo: Repo) -> int:
    """Return about how large the store of this repo would be. It is zero if the repo cannot give one."""
    if not objects.is_good_seed(repo.common):
        return 0
    return int(git(repo.root, "rev-list", "--objects", "--disk-usage", "--remotes").strip() or 0)


def fill(store: Path, repo: Repo) -> None:
    """Make the store hold what the repo's remote branches reach, and nothing else."""
    branches = remote_branches(repo.root)
    with suppress(Failure):
        if size(store) and remote_branches(store) == branches:
            os.utime(store)
            return
    draft = root() / _DRAFT
    shutil.rmtree(draft, ignore_errors=True)
    try:
        apply.create(dirs.private(draft), repo.object_format)
        # Packed afresh: the repo's own packs also hold unpushed commits, stashes and staged files.
        objects.repack(repo.root, draft / ".git", set(branches.values()), [], False)
        backup.point(Repo(draft), branches)
        evict(store)
        draft.rename(store)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def evict(store: Path) -> None:
    """Delete a store. Its refs go first, so that what is left of it offers no commit."""
    shutil.rmtree(store / ".git/refs", ignore_errors=True)
    shutil.rmtree(store, ignore_errors=True)
