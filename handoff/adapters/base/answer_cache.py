"""Remembering what an agent's program has said, since each start of it costs a second or more."""

from __future__ import annotations

import hashlib
import math
import os
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar, cast

from handoff.system import dirs, files

DAY_SECONDS = 86400
_SHARED_SECONDS = 2.0
T = TypeVar("T")


def remembered(question: str, sources: list[Path], ask: Callable[[], str], max_age: float = DAY_SECONDS) -> str:
    """Return the answer that is stored for this question, or else `ask` and store that.

    An answer is kept while its `sources` stay the same. It expires too, since a version manager's shim never changes.
    """
    found = [(path, path.stat()) for path in sources if path.exists()]
    stamps = [(str(path), status.st_ino, status.st_size, status.st_mtime_ns, status.st_mode) for path, status in found]
    cache = dirs.cache() / f"answer-{hashlib.sha256(ascii([question, stamps]).encode()).hexdigest()[:16]}"
    if (answer := _stored(cache, max_age)) is not None:
        return answer
    # Another thread or process may be asking the same.
    with files.locked(cache.with_suffix(".lock")):
        if (answer := _stored(cache, max_age)) is None:
            answer = ask()
            files.write(cache, answer)
            cache.touch()
    return answer


def _stored(cache: Path, max_age: float) -> str | None:
    with suppress(FileNotFoundError):
        if 0 <= time.time() - cache.stat().st_mtime < max_age:
            return cache.read_text()
    return None


def forget_answers() -> None:
    """Delete every stored answer."""
    for cache in dirs.cache().glob("answer-*"):
        cache.unlink(missing_ok=True)


class Recent:
    """An agent's last answer, so that the checks of one `start` share one start of its program."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._last: tuple[object, float, Any] | None = None

    def shared(self, question: object, ask: Callable[[], T], max_age: float = _SHARED_SECONDS) -> T:
        """Return the last answer if it is to this question and not older than `max_age`, and otherwise ask."""
        with self._lock:
            if self._last is None or self._last[0] != question or time.monotonic() - self._last[1] >= max_age:
                answer = ask()
                self._last = (question, time.monotonic(), answer)
            return cast(T, self._last[2])

    def until_changed(self, question: object, paths: list[Path], ask: Callable[[], T]) -> T:
        """Return the last answer if it is to this question and none of these files has changed, and otherwise ask."""
        stamps = [(path, os.stat(path).st_ctime_ns) for path in paths if os.path.exists(path)]
        return self.shared((question, stamps), ask, math.inf)

    def forget(self) -> None:
        """Drop the last answer."""
        with self._lock:
            self._last = None
