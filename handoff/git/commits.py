"""Making commits from listings, without touching an index or a file."""

from __future__ import annotations

import tempfile

from handoff.git.checkout import Listing
from handoff.git.run import AS_HANDOFF, git
from handoff.git.snapshot import Repo

# For an index of our own. To make one sparse, git 2.39 wants the blobs that a partial clone has never fetched.
FULL_INDEX = ("-c", "index.sparse=false")


def write_tree(repo: Repo, index: Listing) -> str:
    """Write a listing of the index as a tree, and return its id. A conflicted path gets its last stage."""
    rows = []
    for path, entries in index.items():
        _tag, mode, id, _stage = entries.split(";")[-1].split(" ")
        rows.append(f"{mode} {id}\t{path}\0")
    with tempfile.TemporaryDirectory() as folder:
        private = {"GIT_INDEX_FILE": f"{folder}/index"}
        git(repo.root, *FULL_INDEX, "update-index", "-z", "--index-info", feed="".join(rows), env=private)
        return git(repo.root, *FULL_INDEX, "write-tree", "--missing-ok", env=private).strip()


def commit(repo: Repo, tree: str, parents: list[str], message: str, author: Repo | None = None) -> str:
    """Write an unsigned commit, and return its id.

    It is by the user of the repo `author`, if git knows who that is, and otherwise by handoff.
    """
    identity = AS_HANDOFF
    if author:
        name = git(author.root, "config", "user.name", allow=[1]).strip()
        email = git(author.root, "config", "user.email", allow=[1]).strip()
        if name and email:
            identity = {key: name if key.endswith("NAME") else email for key in AS_HANDOFF}
    options = [word for parent in parents for word in ("-p", parent)]
    return git(repo.root, "commit-tree", "--no-gpg-sign", tree, *options, "-m", message, env=identity).strip()
