"""Finding out whether a backup ref holds anything that the user's repo has nowhere else."""

from __future__ import annotations

import os
import stat
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from handoff.git import hashing
from handoff.git.backup import FILES, INDEX, UNCOMMITTED
from handoff.git.checkout import GITLINK
from handoff.git.run import fields, git
from handoff.git.snapshot import Repo

_USERS_REFS = ("refs/heads", "refs/tags", "refs/remotes", "refs/notes")
# handoff's own commits only hold files. Any other is work.
_WRAPPINGS = tuple(f"handoff@localhost {subject}" for subject in (FILES, INDEX, UNCOMMITTED))
_RAW = ("-z", "--raw", "-r", "--no-renames", "--no-abbrev", "--no-commit-id", "--root", "--stdin")


def nested_repos(root: Path) -> list[Path]:
    """List the submodules and other repos that lie directly in a checkout, and are not ignored."""
    staged = fields(git(root, "ls-files", "-z", "--stage"))
    names = [row.partition("\t")[2] for row in staged if row.startswith(GITLINK)]
    names += [name for name in fields(git(root, "ls-files", "-z", "-o", "--exclude-standard")) if name.endswith("/")]
    return [root / name for name in names if (root / name / ".git").exists()]


class Holdings:
    """What the user has in one repo: the history of its branches, tags and stashes, and its checkouts' files."""

    def __init__(self, checkouts: list[Repo]) -> None:
        """Take the repo's checkouts: the main one, its linked worktrees, or both."""
        self._checkouts = checkouts
        self._root = root = checkouts[0].root
        self._tips = set(git(root, "for-each-ref", "--format=%(objectname)", *_USERS_REFS).split())
        self._tips.update(git(root, "log", "-g", "--format=%H", "refs/stash", "--", allow=[128]).split())
        for checkout in checkouts:
            self._tips.update(git(checkout.root, "rev-parse", "-q", "--verify", "HEAD", allow=[1]).split())

    def has_all_of(self, id: str) -> bool:
        """Return whether nothing would be lost with a ref that points to this object."""
        if id in self._tips:
            return True
        if git(self._root, "cat-file", "-t", id).strip() != "commit":
            return False
        feed = "".join([f"{id}\n", *(f"^{tip}\n" for tip in self._tips)])
        rows = git(self._root, "log", "--stdin", "-n3", "--format=%H %P%x00%ce %s", "--", feed=feed).split("\n")[:-1]
        own = [(ids.split(), about) for ids, about in (row.split("\0", 1) for row in rows)]
        if not all(about.startswith(_WRAPPINGS) for _, about in own):
            return False
        bases = {parent for ids, _ in own for parent in ids[1:]} - {ids[0] for ids, _ in own}
        versions = self._versions([" ".join([ids[0], *sorted(bases)[:1]]) for ids, _ in own])
        missing = {version for version in versions if not self._is_checked_out(*version)}
        if missing:
            committed = {(mode, blob) for _, mode, blob in self._versions(self._commits_since(bases), "-m")}
            missing = {version for version in missing if version[1:] not in committed}
        return not missing

    def _commits_since(self, bases: set[str]) -> list[str]:
        feed = "".join([*(f"{tip}\n" for tip in self._tips), *(f"^{base}\n" for base in bases)])
        return git(self._root, "rev-list", "--stdin", "-n5000", feed=feed).split()

    def _versions(self, commits: list[str], *words: str) -> set[tuple[str, str, str]]:
        """Return the path, mode and blob of each file that these commits add or change. A line may name the parent."""
        listed = fields(git(self._root, "diff-tree", *_RAW, *words, feed="".join(f"{line}\n" for line in commits)))
        rows = ((path, *row.split(" ")) for row, path in zip(listed[::2], listed[1::2], strict=True))
        return {(path, mode, blob) for path, _, mode, _, blob, change in rows if change != "D"}

    def _is_checked_out(self, path: str, mode: str, blob: str) -> bool:
        """Return whether a checkout has this version of a file, on the disk or in its index."""
        for checkout in self._checkouts:
            with suppress(OSError, hashing.Changed):
                status = os.lstat(checkout.root / path)
                is_same_kind = mode == _mode(status)
                if is_same_kind and hashing.read(str(checkout.root / path), status, checkout.object_format) == blob:
                    return True
        return (path, mode, blob) in self._staged

    @cached_property
    def _staged(self) -> set[tuple[str, str, str]]:
        rows = (row for each in self._checkouts for row in fields(git(each.root, "ls-files", "-z", "--stage")))
        return {(path, entry[:6], entry.split()[1]) for entry, _, path in (row.partition("\t") for row in rows)}


def _mode(status: os.stat_result) -> str:
    """Return the mode that git would give to a file, or nothing if it is neither a regular one nor a link."""
    if stat.S_ISREG(status.st_mode):
        return "100755" if status.st_mode & stat.S_IXUSR else "100644"
    return "120000" if stat.S_ISLNK(status.st_mode) else ""
