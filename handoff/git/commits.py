"""Making commits from listings, without touching an index or a file."""

from __future__ import annotations

import tempfile

from handoff.git.checkout import Listing
from handoff.git.run import AS_HANDOFF, git
from handoff.git.snapshot import Repo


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
