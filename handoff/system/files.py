"""Writing files so that they survive a crash, and locking them against other processes."""

from __future__ import annotations

import fcntl
import math
import os
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from handoff.system import deadlines, dirs, retry


def private_opener(path: str, flags: int) -> int:
    """Open a file so that, if it is new, only this user can read it. Give this to `open` as its opener."""
    return os.open(path, flags, 0o600)


@contextmanager
def replacing(path: Path, mode: int = 0o600) -> Iterator[BinaryIO]:
    """Open a file that takes the place of `path` whole, or not at all."""
    draft = dirs.private(path.parent) / f".{os.urandom(6).hex()}.draft"
    try:
        with open(draft, "xb", opener=private_opener) as file:
            yield file
            file.flush()
            os.fchmod(file.fileno(), mode)
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def write(path: Path, text: str, mode: int = 0o600) -> bool:
    """Replace the file unless it already says this. Return whether it was written."""
    content = text.encode(errors="surrogateescape")
    with suppress(FileNotFoundError):
        if path.read_bytes() == content:
            return False
    with replacing(path, mode) as file:
        file.write(content)
    return True


def flush(folder: Path) -> None:
    """Put everything written to this folder's file system on the disk."""
    subprocess.run(["sync", "-f", folder], check=True, stdin=subprocess.DEVNULL, capture_output=True)
    # A Mac's `sync` leaves the data in the drive's own cache.
    if full_sync := getattr(fcntl, "F_FULLFSYNC", None):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            # Some file systems, such as a network's, do not know it.
            with suppress(OSError):
                fcntl.fcntl(descriptor, full_sync)
        finally:
            os.close(descriptor)


def below(folder: Path) -> dict[str, Path]:
    """Return every file below the folder, by its relative name."""
    return {str(path.relative_to(folder)): path for path in sorted(folder.rglob("*")) if path.is_file()}


def begins_with(path: Path, start: Path) -> bool:
    """Return whether a file begins with all the bytes of another."""
    with open(path, "rb") as whole, open(start, "rb") as part:
        return all(whole.read(len(block)) == block for block in iter(lambda: part.read(1 << 20), b""))


def disk_usage(path: Path) -> int:
    """Return the bytes that deleting a folder would free. Files with a hard link elsewhere do not count."""
    names = [os.path.join(folder, name) for folder, _, files in os.walk(path) for name in files]
    return sum(status.st_size for status in map(os.lstat, names) if status.st_nlink == 1)


def _try_lock(descriptor: int) -> bool:
    with suppress(BlockingIOError):
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        return True
    return False


@contextmanager
def locked(path: Path) -> Iterator[int]:
    """Wait for a lock, and hold it for the block. A child that is given the descriptor holds the lock too."""
    with open(path, "ab", opener=private_opener) as file:
        if deadlines.is_any_in_force():
            retry.until(lambda: _try_lock(file.fileno()), math.inf, 0.02)
        else:
            fcntl.flock(file, fcntl.LOCK_EX)
        yield file.fileno()


def claim(path: Path, seconds: float = 0.2) -> int | None:
    """Take a lock until this process ends, and return its descriptor. Return None if another process holds it."""
    descriptor = os.open(path, os.O_CREAT | os.O_RDWR, 0o600)
    # The holder may only be `claimed`, which lets go at once.
    if retry.until(lambda: _try_lock(descriptor), seconds, 0.01):
        return descriptor
    os.close(descriptor)
    return None


def claimed(path: Path) -> bool:
    """Return whether a process holds this lock."""
    try:
        with open(path, "rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except FileNotFoundError:
        pass
    return False


def has_large_index(git_dir: Path) -> bool:
    """Return whether a checkout has over about a thousand files."""
    index = git_dir / "index"
    return index.exists() and index.stat().st_size > 80_000
