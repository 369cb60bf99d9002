"""Hashing files as git would their raw bytes, and not twice if they have not changed."""

from __future__ import annotations

import hashlib
import os
import stat
import time
from collections.abc import Callable
from pathlib import Path

from handoff.git.checkout import FOLDER
from handoff.system import deadlines

CHUNK = 1 << 20
# A file written this recently may be written again within the same tick of the file system's clock.
SETTLE_NS = 30_000_000
_COARSE_SETTLE_NS = 2_000_000_000


class Changed(Exception):
    """A file changed while it was being read."""


def _stamp(status: os.stat_result) -> int:
    """Return a number that changes whenever the file does."""
    return hash((status.st_ino, status.st_size, status.st_mode, status.st_mtime_ns, status.st_ctime_ns))


def _unsettled_ns(status: os.stat_result) -> int:
    """Return for how much longer a write to the file might leave its times as they are."""
    settle = SETTLE_NS if status.st_ctime_ns % 1_000_000_000 else _COARSE_SETTLE_NS
    return min(settle, status.st_ctime_ns + settle - time.time_ns())


def blob_hash(content: bytes, algorithm: str) -> str:
    """Return the hash that git gives to a file with these bytes."""
    return hashlib.new(algorithm, b"blob %d\0%s" % (len(content), content)).hexdigest()


def read(path: str, status: os.stat_result, algorithm: str, sink: Callable[[bytes], object] | None = None) -> str:
    """Return the blob hash of a file or link, or raise `Changed`. Its bytes also go to `sink`."""
    if stat.S_ISLNK(status.st_mode):
        target = os.fsencode(os.readlink(path))
        if sink:
            sink(target)
        return blob_hash(target, algorithm)
    digest = hashlib.new(algorithm, b"blob %d\0" % status.st_size)
    left = status.st_size
    deadline = deadlines.current()
    descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    try:
        while left and (chunk := os.read(descriptor, min(left, CHUNK))):
            deadline.check()
            digest.update(chunk)
            left -= len(chunk)
            if sink:
                sink(chunk)
        if left or _stamp(os.fstat(descriptor)) != _stamp(status):
            raise Changed(path)
    finally:
        os.close(descriptor)
    return digest.hexdigest()


def copy_settled(path: str, expected: str, algorithm: str, sink: Callable[[bytes], object]) -> None:
    """Copy a file that has been still for a moment: one caught between two writes would be torn."""
    try:
        status = os.lstat(path)
        time.sleep(max(0, _unsettled_ns(status)) / 1e9)
        if read(path, status, algorithm, sink) != expected:
            raise Changed(path)
    except (FileNotFoundError, NotADirectoryError, IsADirectoryError):
        raise Changed(path) from None


class Hasher:
    """Hashes the files of one folder, and remembers each hash until its file changes."""

    def __init__(self, folder: Path, algorithm: str) -> None:
        self.folder = folder
        self.algorithm = algorithm
        self._prefix = f"{folder}/"
        # The stamp and the description of each file, by name.
        self._known: dict[str, tuple[int, str]] = {}

    def describe(self, name: str, status: os.stat_result) -> str:
        """Return a file's mode and hash, as a checkout's listing has them."""
        known = self._known.get(name)
        stamp = _stamp(status)
        if known and known[0] == stamp:
            return known[1]
        if stat.S_ISDIR(status.st_mode):
            return FOLDER
        settled = _unsettled_ns(status) <= 0
        mode = stat.S_IFLNK if stat.S_ISLNK(status.st_mode) else status.st_mode & ~0o7000
        try:
            file = f"{mode:o} {read(self._prefix + name, status, self.algorithm)}"
        except FileNotFoundError:
            raise Changed(self._prefix + name) from None
        if settled:
            self._known[name] = (stamp, file)
        return file
