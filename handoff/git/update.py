"""Changing a checkout that is the user's own: under git's lock, and with a way back until its refs have moved."""

from __future__ import annotations

import errno
import os
import shutil
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

from handoff.core.errors import Failure
from handoff.git import apply
from handoff.git.checkout import FOLDER, Checkout, Listing, changes
from handoff.git.hashing import Changed, Hasher
from handoff.git.snapshot import Repo
from handoff.git.writer import Source, Writer
from handoff.system import dirs, retry

# An editor's `git status` holds a lock for a moment. A commit whose message is being written holds it for minutes.
LOCK_SECONDS = 3.0
# In the lock, so that a later run knows one that a killed run left.
_SIGNATURE = b"handoff back\n"


class Update:
    """A context that holds the lock on the index, so that no git commits or checks out meanwhile."""

    def __init__(self, repo: Repo) -> None:
        self.repo, self._lock = repo, repo.git_dir / "index.lock"
        # Out of sight if possible, but a rename cannot cross disks.
        one_disk = repo.git_dir.stat().st_dev == repo.root.stat().st_dev
        self._files = _Swapper(repo, (repo.git_dir if one_disk else repo.root) / ".handoff-update")
        self._index = repo.git_dir / "handoff-index"

    def __enter__(self) -> Update:
        _wait_for(self._lock, self._take_lock)
        try:
            self._files.recover()
        except BaseException:
            self._lock.unlink()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self._index.unlink(missing_ok=True)
        self._lock.unlink(missing_ok=True)

    def _take_lock(self) -> bool:
        try:
            with open(self._lock, "xb") as lock:
                lock.write(_SIGNATURE)
        except FileExistsError:
            with suppress(FileNotFoundError), open(self._lock, "rb") as lock:
                return lock.read(len(_SIGNATURE)) == _SIGNATURE
            return False
        except OSError:
            # On a full disk it is made but stays empty, and would pass for another git's.
            self._lock.unlink(missing_ok=True)
            raise
        return True

    def await_refs(self, found: Checkout, target: Checkout) -> None:
        """The other locks that the update will need. git takes each only as it writes."""
        shared = ["config", "packed-refs", "reftable/tables.list", "refs/stash", *changes(found.refs, target.refs)]
        for lock in (self.repo.git_dir / "HEAD.lock", *(self.repo.common / f"{name}.lock" for name in shared)):
            _wait_for(lock, partial(_is_absent, lock))

    def write_files(self, found: Checkout, target: Checkout, contents: apply.Contents) -> None:
        """Raises Changed if a file is not as it was found. `undo` takes all of this back."""
        self._files.expected = found.files
        apply.write_lfs(self.repo, target.lfs, contents)
        apply.write_files(self.repo, found.files, target.files, contents, self._files)
        for leftover in (self._index, self._index.with_suffix(".lock")):
            leftover.unlink(missing_ok=True)
        if (self.repo.git_dir / "index").exists():
            # With its time, or git would take an edit from the same second for clean.
            shutil.copy2(self.repo.git_dir / "index", self._index)
        apply.write_index(self.repo, found.index, target.index, self._index)
        apply.refresh_index(self.repo, self._index)

    def undo(self) -> bool:
        """False if someone has already changed a file that was written."""
        return self._files.undo()

    def finish(self, found: Checkout, target: Checkout, contents: apply.Contents, folder: Path) -> None:
        """After the refs. What an editor has saved into a replaced file since it was compared goes into the folder."""
        if self._index.exists():
            self._index.replace(self.repo.git_dir / "index")
        apply.write_state(self.repo, found.state, target.state, contents)
        apply.write_stashes(self.repo, found.stashes, target.stashes)
        self._files.clear(folder)


def _is_absent(path: Path) -> bool:
    return not os.path.lexists(path)


def _wait_for(lock: Path, is_free: Callable[[], bool]) -> None:
    if not retry.until(is_free, LOCK_SECONDS, 0.05):
        message = f"Another git holds {lock}, so your checkout has not been updated."
        raise Failure("checkout_busy", message, "Let it finish, or delete that file if no git runs.")


class _Swapper(Writer):
    """Moves a file aside and compares it there, and never writes over one. No lock binds an editor."""

    def __init__(self, repo: Repo, folder: Path) -> None:
        super().__init__(repo.root)
        self._root, self._folder = repo.root, folder
        self._aside = Hasher(folder / "old", repo.object_format)
        self.expected: Listing = {}
        self._moved: list[str] = []
        self._written: Listing = {}

    def _is_as_found(self, name: str) -> bool:
        with suppress(Changed):
            return self._aside.describe(name, (self._aside.folder / name).lstat()) == self.expected[name]
        return False

    def unlink(self, name: str) -> None:
        aside = self._aside.folder / name
        dirs.private(aside.parent)
        try:
            os.rename(self._root / name, aside)
        except FileNotFoundError:
            raise Changed(name) from None
        self._moved.append(name)
        if not self._is_as_found(name):
            raise Changed(name)

    def put(self, name: str, file: str, copy: Source) -> None:
        Writer(dirs.private(self._folder)).write("new", file, copy)
        if self.expected.get(name, FOLDER) != FOLDER:
            self.unlink(name)
        if not _move_if_free(self._folder / "new", self._root / name):
            raise Changed(name)
        self._written[name] = file

    def undo(self) -> bool:
        plain, hasher, whole = Writer(self._root), Hasher(self._root, self._aside.algorithm), True
        for name, file in reversed(self._written.items()):
            with suppress(FileNotFoundError, Changed):
                if hasher.describe(name, (self._root / name).lstat()) == file:
                    plain.remove(name)
                    continue
            whole = False
        for name in reversed(self._moved):
            whole &= self._put_back(name)
        for name in (name for name, file in self.expected.items() if file == FOLDER):
            with suppress(Failure):
                Writer(self._root).folder(name)
        shutil.rmtree(self._folder, ignore_errors=True)
        self._moved, self._written = [], {}
        return whole

    def _put_back(self, name: str) -> bool:
        try:
            Writer(self._root).folder(os.path.dirname(name))
        except Failure:
            return False
        return _move_if_free(self._aside.folder / name, self._root / name)

    def recover(self) -> None:
        """After a kill. A file that was replaced had been compared and kept; any other goes back."""
        for folder, folders, names in os.walk(self._aside.folder):
            links = [name for name in folders if os.path.islink(f"{folder}/{name}")]
            for name in names + links:
                self._put_back(os.path.relpath(f"{folder}/{name}", self._aside.folder))
        shutil.rmtree(self._folder, ignore_errors=True)

    def clear(self, folder: Path) -> None:
        for name in self._moved:
            if not self._is_as_found(name):
                dirs.private((folder / name).parent)
                (folder / name).unlink(missing_ok=True)
                shutil.move(self._aside.folder / name, folder / name)
        shutil.rmtree(self._folder, ignore_errors=True)


def _move_if_free(source: Path, target: Path) -> bool:
    """Unlike a rename, a link fails if the name is taken."""
    try:
        os.link(source, target, follow_symlinks=False)
    except FileExistsError:
        return False
    except OSError as error:
        # Some disks have no links.
        if error.errno not in (errno.EPERM, errno.ENOTSUP):
            raise
        if os.path.lexists(target):
            return False
        os.rename(source, target)
        return True
    source.unlink()
    return True
