"""Backing up a checkout's whole state in a commit, where nothing that `back` does can change it."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Iterable
from functools import partial
from pathlib import Path

from handoff.git import apply, hashing, objects, run
from handoff.git.checkout import FOLDER, GITLINK, Checkout, Listing, as_entry, entry_mode, hash_of, without_folders
from handoff.git.commits import FULL_INDEX, commit, write_tree
from handoff.git.hashing import Changed
from handoff.git.run import AS_HANDOFF, fields, git
from handoff.git.snapshot import Repo
from handoff.git.writer import Writer
from handoff.system import dirs

# git would hold a second copy of a larger file for good.
_LARGE_BYTES = 20_000_000
# How the messages of a backup's two commits begin.
FILES = "The files: "
INDEX = "The index: "
# And that of the commit which `on_top` makes.
UNCOMMITTED = "Uncommitted work: "


def keep(repo: Repo, checkout: Checkout, needed: set[str], folder: Path, message: str) -> str:
    """Return a commit, shaped like a stash, of the checkout's files and index.

    A ref can be pushed, so ignored, filtered and large files stay out of the commit. Those of them that are `needed` go
    into the private `folder`. A file that is not needed is left out if it changes as it is read.
    """
    unstaged = {
        name: file
        for name, file in checkout.files.items()
        if file != FOLDER and hash_of(file) not in checkout.index.get(name, "")
    }
    filtered = _filtered(repo, unstaged)
    private = filtered | set(unstaged).difference(checkout.index, repo.unignored())
    private |= {name for name in unstaged if _size(repo.root / name) > _LARGE_BYTES}
    unedited = (filtered.intersection(checkout.index) - repo.modified()) if filtered else set()
    keep_files(repo, (private & needed) - unedited, folder)
    stored = _store(repo, {name: file for name, file in unstaged.items() if name not in private}, needed)
    listing: Listing = {}
    for name, file in checkout.files.items():
        entry = checkout.index.get(name, "")
        if file == FOLDER:
            if entry_mode(entry) == GITLINK:
                listing[name] = entry
        elif name in stored or name not in unstaged:
            listing[name] = as_entry(file)
        elif entry:
            listing[name] = entry
    head = [checkout.head] if checkout.head else []
    index = commit(repo, write_tree(repo, checkout.index), head, INDEX + message)
    tree = write_tree(repo, listing)
    return commit(repo, tree, [*head, index], FILES + message)


def on_top(repo: Repo, checkout: Checkout, message: str) -> str:
    """Return the checkout's HEAD, or a commit after it with the uncommitted work. `keep` says what that leaves out."""
    tree = git(repo.root, "rev-parse", f"{keep(repo, checkout, set(), repo.git_dir, message)}^{{tree}}").strip()
    if checkout.head and git(repo.root, "rev-parse", f"{checkout.head}^{{tree}}").strip() == tree:
        return checkout.head
    return commit(repo, tree, [checkout.head] if checkout.head else [], UNCOMMITTED + message)


def keep_files(repo: Repo, names: Iterable[str], folder: Path) -> None:
    """Put these files of a checkout into the private `folder`."""
    for name in names:
        copy = Writer(dirs.private(folder)).folder(os.path.dirname(name)) / os.path.basename(name)
        copy.unlink(missing_ok=True)
        objects.link_or_copy(str(repo.root / name), str(copy))


def merge_base_tree(repo: Repo, base: Checkout, names: Iterable[str], contents: apply.Contents) -> str | None:
    """Write a tree with these files as `git add` would have taken them from `base`, and return its id.

    Return None if the HEAD of `base` has just that tree.
    """
    committed = repo.tree(base.head)
    files = without_folders(base.files)
    names = {name for name in names if (as_entry(files[name]) if name in files else None) != committed.get(name)}
    names -= {name for name in names if base.files.get(name) == FOLDER}
    # A filter that this repo lacks would let a decrypted file into the commit.
    names -= _filtered(repo, names)
    names -= set(ignored(repo, names)).difference(base.index)
    with tempfile.TemporaryDirectory() as scratch:
        root = dirs.private(Path(scratch).resolve() / "files")
        apply.write_files(repo, {}, {name: files[name] for name in names if name in files}, contents, Writer(root))
        private = {"GIT_INDEX_FILE": f"{scratch}/index", "GIT_DIR": str(repo.git_dir), "GIT_WORK_TREE": str(root)}
        in_scratch = partial(git, root, *FULL_INDEX, env=private)
        in_scratch("read-tree", base.head or "--empty")
        in_scratch("update-index", "--add", "--remove", "--replace", "-z", "--stdin", feed=_listed(names))
        tree = in_scratch("write-tree", "--missing-ok").strip()
    return None if repo.tree(tree) == committed else tree


def ignored(repo: Repo, names: Iterable[str]) -> list[str]:
    """List those of the names that git ignores."""
    return fields(git(repo.root, "check-ignore", "-z", "--stdin", feed=_listed(names), allow=[1, 128]))


def point(repo: Repo, refs: Listing) -> None:
    """Point each of these refs at its commit, creating it if need be."""
    if refs:
        feed = "".join(f"update {name}\0{id}\0\0" for name, id in refs.items())
        git(repo.root, "update-ref", "-m", "handoff", "-z", "--stdin", feed=feed, env=AS_HANDOFF)


def below(repo: Repo, prefix: str) -> list[str]:
    """List the refs whose names start with the prefix."""
    return git(repo.root, "for-each-ref", "--format=%(refname)", prefix).splitlines()


def _listed(names: Iterable[str]) -> str:
    """Join names as git reads them with `-z --stdin`."""
    return "".join(f"{name}\0" for name in sorted(names))


def _size(path: Path) -> int:
    return path.lstat().st_size if os.path.lexists(path) else 0


def _filtered(repo: Repo, names: Iterable[str]) -> set[str]:
    """Return those of the names that have a git filter, which may decrypt them."""
    rows = fields(git(repo.root, "check-attr", "-z", "--stdin", "filter", feed=_listed(names)))
    return {name for name, value in zip(rows[::3], rows[2::3], strict=True) if value not in ("unspecified", "unset")}


def _store(repo: Repo, files: Listing, needed: set[str]) -> set[str]:
    """Add the files' raw bytes to git's objects, and return the names of those that were added.

    It uses `fast-import`, since `hash-object` takes neither a link nor a name with a newline.
    """
    stored: set[str] = set()
    if not files:
        return stored
    # Compressed once, and lightly: the user is waiting.
    quick = ("-c", "pack.compression=1", "-c", "fastimport.unpackLimit=0")
    with run.start(repo.root, *quick, "fast-import", "--quiet", "--big-file-threshold=16m") as process:
        assert process.stdin
        for name, file in files.items():
            text = bytearray()
            try:
                hashing.copy_settled(f"{repo.root}/{name}", hash_of(file), repo.object_format, text.extend)
            except Changed:
                if name in needed:
                    raise
                continue
            process.stdin.write(b"blob\ndata %d\n%s" % (len(text), text))
            stored.add(name)
        _, complaint = process.communicate()
    if process.returncode:
        raise run.failure(repo.root, "fast-import", complaint)
    return stored
