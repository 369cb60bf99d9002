"""Remembering what an agent's program has said, since each start of it costs a second or more."""

from __future__ import annotations

import hashlib
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from handoff.system import dirs, files

DAY_SECONDS = 86400


def remembered(question: str, sources: list[Path], ask: Callable[[], str], max_age: float = DAY_SECONDS) -> str:
    """Kept while its sources stay the same. It expires too, since a version manager's shim never changes."""
    found = [(path, path.stat()) for path in sources if path.exists()]
    stamps = [(str(path), status.st_ino, status.st_size, status.st_mtime_ns, status.st_mode) for path, status in found]
    cache = dirs.cache() / f"answer-{hashlib.sha256(ascii([question, stamps]).encode()).hexdigest()[:16]}"
    with suppress(FileNotFoundError):
        if 0 <= time.time() - cache.stat().st_mtime < max_age:
            return cache.read_text()
    files.write(cache, answer := ask())
    cache.touch()
    return answer


def forget_answers() -> None:
    for cache in dirs.cache().glob("answer-*"):
        cache.unlink(missing_ok=True)
