"""The files by which the lid's service shows that it runs, and what it did when the lid last closed."""

from __future__ import annotations

import json
import time
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from handoff.core import codec
from handoff.system import dirs, files, service

_VERSION = 1
# A service that has given no sign of life for this long is stopped or stuck.
_SILENT_SECONDS = 10


@dataclass
class Closing:
    """What happened when the lid last closed."""

    time: float
    # The handoffs that were on their way.
    handoffs: list[str] = field(default_factory=list)
    # A sentence for each session that was not even tried.
    stayed: list[str] = field(default_factory=list)
    # Whether the user has been told.
    is_told: bool = False


def folder() -> Path:
    """Return the folder of these files, and of the service's log."""
    return dirs.private(dirs.state() / "lid")


def lock() -> Path:
    """Return the lock that the service holds. Its mtime is the service's last sign of life with the lid held."""
    return folder() / "service.lock"


def latch_lock() -> Path:
    """Return the lock that the latch holds for as long as it holds the lid."""
    return folder() / "latch.lock"


def runs() -> bool:
    """Return whether the service, or `lid watch`, runs."""
    return files.claimed(lock())


def is_on() -> bool:
    """Return whether the user wants the lid watched. A service that is installed may be about to start again."""
    return runs() or service.LID.is_installed()


def holds_lid(since: float = 0.0) -> bool:
    """Return whether the latch holds the lid, and the service has shown, after `since`, that it would answer it."""
    since = max(since, time.time() - _SILENT_SECONDS)
    return runs() and files.claimed(latch_lock()) and lock().stat().st_mtime > since


def record_closing(closing: Closing) -> None:
    """Record what has happened at the lid."""
    files.write(folder() / "closing.json", json.dumps({"version": _VERSION, **codec.dump(closing)}))


def last_closing() -> Closing | None:
    """Return what happened when the lid last closed on a session at work."""
    with suppress(OSError, ValueError):
        return codec.load(Closing, json.loads((folder() / "closing.json").read_bytes()))
    return None
