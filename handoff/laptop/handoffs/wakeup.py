"""How a command wakes the worker of a standby, which otherwise sleeps."""

from __future__ import annotations

import os
import select
from contextlib import suppress
from pathlib import Path

from handoff.system import dirs


def _path(id: str) -> Path:
    return dirs.state() / "standby" / id


class Sleeper:
    def __init__(self, id: str) -> None:
        self._path = _path(id)
        dirs.private(self._path.parent)
        with suppress(FileExistsError):
            os.mkfifo(self._path, 0o600)
        # Open for writing too, or it would read as ended between two commands.
        self._descriptor = os.open(self._path, os.O_RDWR | os.O_NONBLOCK)

    def wait(self, seconds: float) -> None:
        if select.select([self._descriptor], [], [], seconds)[0]:
            os.read(self._descriptor, 512)


def wake(id: str) -> None:
    with suppress(OSError), open(os.open(_path(id), os.O_WRONLY | os.O_NONBLOCK), "wb", 0) as pipe:
        pipe.write(b".")


def remove(id: str) -> None:
    _path(id).unlink(missing_ok=True)


def any_standby() -> bool:
    """Whether there is a standby. Cheaper than opening the journal."""
    return any(_path("").glob("*"))
