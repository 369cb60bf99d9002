"""Finding and making the checkouts that belong to a repo: its linked worktrees, and the repos nested in it."""

from __future__ import annotations

import hashlib
import os
import re
from pathlib import Path

from handoff.git.run import git, is_checkout
from handoff.git.snapshot import Repo

# In a listing of the index and of untracked files: a submodule's entry, or a name that ends in a slash.
_NESTED_REPO = re.compile(r"\x00(?:160000 \w+ \d\t([^\x00]+)|([^\x00]+)/)(?=\x00)")


def nested(root: Path) -> list[str]:
    """List the submodules and other checkouts that lie in this one, and that git does not ignore."""
    listing = "\0" + git(root, "ls-files", "-z", "--stage", "--others", "--exclude-standard")
    names = dict.fromkeys(submodule or untracked for submodule, untracked in _NESTED_REPO.findall(listing))
    return [name for name in names if is_checkout(root / name)]


def linked(repo: Repo) -> list[Path]:
    """List the repo's other linked worktrees that are still on the disk."""
    pointers = sorted(repo.common.glob("worktrees/*/gitdir"))
    links = [(path.parent / os.fsdecode(path.read_bytes()).removesuffix("\n")).resolve() for path in pointers]
    return [link.parent for link in links if link.is_file() and link.parent != repo.root]


def branches(repo: Repo) -> dict[str, Path]:
    """Return the folder in which each branch is checked out, for those that are."""
    listed = git(repo.root, "for-each-ref", "--format=%(refname) %(worktreepath)%00", "refs/heads")
    rows = (row.partition(" ") for row in listed.split("\0\n"))
    return {name: Path(path).resolve() for name, _, path in rows if path}


def label(place: str) -> str:
    """Return a name for the worktree at this place that can be part of a ref's name."""
    plain = "".join(letter if letter.isalnum() else "-" for letter in Path(place).name)[:40]
    return f"{plain}-{hashlib.sha256(os.fsencode(place)).hexdigest()[:6]}"


def attach(folder: Path, owner: Path, name: str) -> None:
    """Make the folder an empty linked worktree of a repo of our own. `git worktree add` would want a commit."""
    git_dir = owner / ".git/worktrees" / name
    git_dir.mkdir(parents=True, exist_ok=True)
    (git_dir / "HEAD").write_text("ref: refs/heads/handoff-unborn\n")
    (git_dir / "commondir").write_text("../..\n")
    (git_dir / "gitdir").write_bytes(b"%s/.git\n" % os.fsencode(folder))
    (git_dir / "link").write_bytes(b"gitdir: %s\n" % os.fsencode(git_dir))
    (git_dir / "link").replace(folder / ".git")
