"""Waking every process that waits for a journal to change."""

from __future__ import annotations

import os
import select
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path

from handoff.system import dirs

_POLL_SECONDS = 0.008


def _pipe(path: Path) -> Path:
    """Not beside the file, where a backup would trip over it."""
    return dirs.cache() / f"{path.stem}.changes"


def announce(path: Path) -> None:
    """Nothing is written: every reader of a named pipe sees its writer leave."""
    with suppress(OSError):
        os.close(os.open(_pipe(path), os.O_WRONLY | os.O_NONBLOCK))


@contextmanager
def listening(path: Path | None) -> Iterator[Callable[[float], object]]:
    """Gives a sleep that ends early at an announcement, also one made before it. With no pipe, it is short."""
    sleep: Callable[[float], object] = _short_sleep
    with ExitStack() as stack:
        # Other systems differ in what a reader sees before the first writer.
        if path and sys.platform == "linux":
            with suppress(OSError):
                if not (name := _pipe(path)).is_fifo():
                    os.mkfifo(name, 0o600)
                stack.callback(os.close, pipe := os.open(name, os.O_RDONLY | os.O_NONBLOCK))
                sleep = partial(select.select, [pipe], [], [])
        yield sleep


def _short_sleep(seconds: float) -> None:
    time.sleep(min(seconds, _POLL_SECONDS))
