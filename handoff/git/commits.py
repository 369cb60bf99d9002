"""Making commits from listings, without touching an index or a file."""

from __future__ import annotations

import os
import tempfile

from handoff.git import hashing, run
from handoff.git.checkout import FOLDER, GITLINK, Checkout, Listing, git_mode, hash_of
from handoff.git.run import AS_HANDOFF, git, present
from handoff.git.snapshot import Repo

# A larger file is kept only if it is about to change: git would hold a second copy of it for good.
_KEEP_BYTES = 20_000_000


def write_tree(repo: Repo, index: Listing) -> str:
    """Of a conflicted path, the last stage."""
    rows = (f"{entries.rpartition(';')[2].split(' ', 1)[1][:-2]}\t{path}\0" for path, entries in index.items())
    with tempfile.TemporaryDirectory() as folder:
        private = {"GIT_INDEX_FILE": f"{folder}/index"}
        git(repo.root, "update-index", "-z", "--index-info", feed="".join(rows), env=private)
        return git(repo.root, "write-tree", "--missing-ok", env=private).strip()


def commit(repo: Repo, tree: str, parents: list[str], message: str, author: Repo | None = None) -> str:
    """By the user of the repo `author`, if git knows who that is."""
    name, email = (
        git(author.root, "config", key, allow=[1]).strip() if author else "" for key in ("user.name", "user.email")
    )
    identity = {key: name if key.endswith("NAME") else email for key in AS_HANDOFF} if name and email else AS_HANDOFF
    options = [word for parent in parents for word in ("-p", parent)]
    return git(repo.root, "commit-tree", "--no-gpg-sign", tree, *options, "-m", message, env=identity).strip()


def keep(repo: Repo, checkout: Checkout, changing: set[str], ignored: set[str], ref: str) -> None:
    """Save the files and the index under `ref`, shaped like a stash. An earlier one of that name becomes a parent."""
    files = {
        name: file
        for name, file in checkout.files.items()
        if file != FOLDER
        and (
            name in changing
            or hash_of(file) in checkout.index.get(name, "")
            or (name not in ignored and os.lstat(repo.root / name).st_size <= _KEEP_BYTES)
        )
    }
    loose = {hash_of(file): name for name, file in files.items() if hash_of(file) not in checkout.index.get(name, "")}
    _store(repo, loose)
    listing = {name: f"H {git_mode(file)} {hash_of(file)} 0" for name, file in files.items()}
    listing |= {name: entry for name, entry in checkout.index.items() if GITLINK in entry[:9] and name not in listing}
    head = [checkout.head] if checkout.head else []
    index = commit(repo, write_tree(repo, checkout.index), head, "The index before `handoff back`")
    parents = [*head, index, *present(repo.root, [ref])]
    git(
        repo.root,
        "update-ref",
        ref,
        commit(repo, write_tree(repo, listing), parents, "The files before `handoff back`"),
    )


def _store(repo: Repo, names: dict[str, str]) -> None:
    """`hash-object` takes neither a link nor a name with a newline."""
    # Compressed once, and lightly: a file may be large, and the user is waiting.
    quick = ("-c", "pack.compression=1", "-c", "fastimport.unpackLimit=0")
    with run.start(repo.root, *quick, "fast-import", "--quiet", "--big-file-threshold=16m") as process:
        assert process.stdin
        for hash, name in names.items():
            path = f"{repo.root}/{name}"
            process.stdin.write(b"blob\ndata %d\n" % os.lstat(path).st_size)
            hashing.copy_settled(path, hash, repo.object_format, process.stdin.write)
        _, complaint = process.communicate()
    if process.returncode:
        raise run.failure(repo.root, "fast-import", complaint)
