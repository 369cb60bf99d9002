"""Changing one of the user's own checkouts safely, as `back` does.

It holds git's lock on the index throughout. The caller writes the files with `Update.write_files`, then moves the refs,
and then calls `Update.finish`. Until the refs have moved, `Update.undo` takes everything back.
"""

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
    """One change to a checkout.

    As a context it holds the index's lock, so that no git commits or checks out meanwhile.
    """

    def __init__(self, repo: Repo) -> None:
        self.repo = repo
        self._lock = repo.git_dir / "index.lock"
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
        """Try to take the index's lock, and return whether it is now ours. One that a killed run left counts."""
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
        """Wait until the other locks that the update will need are free. git takes each only as it writes."""
        shared = ["config", "packed-refs", "reftable/tables.list", "refs/stash", *changes(found.refs, target.refs)]
        for lock in (self.repo.git_dir / "HEAD.lock", *(self.repo.common / f"{name}.lock" for name in shared)):
            _wait_for(lock, partial(_is_absent, lock))

    def write_files(self, found: Checkout, target: Checkout, contents: apply.Contents) -> None:
        """Write the target's files, and a draft of its index. Raise `Changed` if a file is not as it was `found`."""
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
        """Take back `write_files`. Return False if someone has already changed a file that it wrote."""
        return self._files.undo()

    def finish(self, found: Checkout, target: Checkout, contents: apply.Contents, folder: Path) -> None:
        """Put the index, the state files and the stashes in place, once the refs have moved.

        What an editor has saved into a replaced file since it was compared goes into `folder`.
        """
        if self._index.exists():
            self._index.replace(self.repo.git_dir / "index")
        apply.write_state(self.repo, found.state, target.state, contents)
        apply.write_stashes(self.repo, found.stashes, target.stashes)
        self._files.clear(folder)


def _is_absent(path: Path) -> bool:
    return not os.path.lexists(path)


def _wait_for(lock: Path, is_free: Callable[[], bool]) -> None:
    """Wait a few seconds for another git to release a lock, and raise if it does not."""
    if not retry.until(is_free, LOCK_SECONDS, 0.05):
        message = f"Another git holds {lock}, so your checkout has not been updated."
        raise Failure("checkout_busy", message, "Let it finish, or delete that file if no git runs.")


class _Swapper(Writer):
    """A writer that moves each old file aside and compares it there, and never writes over one.

    That is needed since no lock binds an editor.
    """

    def __init__(self, repo: Repo, folder: Path) -> None:
        super().__init__(repo.root)
        self._root = repo.root
        self._folder = folder
        self._aside = Hasher(folder / "old", repo.object_format)
        # The files as the snapshot found them.
        self.expected: Listing = {}
        # The files that have been moved aside.
        self._moved: list[str] = []
        # The files that have been put in place.
        self._written: Listing = {}

    def _is_as_found(self, name: str) -> bool:
        """Return whether a file that was moved aside is still as the snapshot found it."""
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
        """Remove the files that were written and put the old ones back. Return whether that worked for all."""
        plain = Writer(self._root)
        hasher = Hasher(self._root, self._aside.algorithm)
        is_complete = True
        for name, file in reversed(self._written.items()):
            with suppress(FileNotFoundError, Changed):
                if hasher.describe(name, (self._root / name).lstat()) == file:
                    plain.remove(name)
                    continue
            is_complete = False
        for name in reversed(self._moved):
            is_complete &= self._put_back(name)
        for name, file in self.expected.items():
            if file == FOLDER:
                with suppress(Failure):
                    Writer(self._root).folder(name)
        shutil.rmtree(self._folder, ignore_errors=True)
        self._moved = []
        self._written = {}
        return is_complete

    def _put_back(self, name: str) -> bool:
        """Move a file back from aside, and return whether its place was free."""
        try:
            Writer(self._root).folder(os.path.dirname(name))
        except Failure:
            return False
        return _move_if_free(self._aside.folder / name, self._root / name)

    def recover(self) -> None:
        """Clear up after a run that was killed.

        A file that was already replaced had been compared and backed up. Any other goes back to its place.
        """
        for folder, folders, names in os.walk(self._aside.folder):
            links = [name for name in folders if os.path.islink(f"{folder}/{name}")]
            for name in names + links:
                self._put_back(os.path.relpath(f"{folder}/{name}", self._aside.folder))
        shutil.rmtree(self._folder, ignore_errors=True)

    def clear(self, folder: Path) -> None:
        """Delete the files that were moved aside. One that has changed meanwhile is moved into `folder`."""
        for name in self._moved:
            if not self._is_as_found(name):
                dirs.private((folder / name).parent)
                (folder / name).unlink(missing_ok=True)
                shutil.move(self._aside.folder / name, folder / name)
        shutil.rmtree(self._folder, ignore_errors=True)


def _move_if_free(source: Path, target: Path) -> bool:
    """Move a file unless the target exists, and return whether it was moved.

    It makes a hard link, since that fails if the name is taken, where a rename would replace the file.
    """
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
