"""Waking every process that waits for a journal to change, through a named pipe. Without one, they poll."""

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

# With no pipe, a wait checks the journal this many times, and at least every 0.1 s.
_POLLS_PER_WAIT = 12


def _pipe(journal: Path) -> Path:
    """Return the pipe's path. It is not beside the journal, where a backup would trip over it."""
    return dirs.cache() / f"{journal.stem}.changes"


def announce(journal: Path) -> None:
    """Wake all who listen. Nothing is written: every reader of a named pipe sees its writer leave."""
    with suppress(OSError):
        os.close(os.open(_pipe(journal), os.O_WRONLY | os.O_NONBLOCK))


@contextmanager
def listening(journal: Path | None, wait_seconds: float) -> Iterator[Callable[[float], object]]:
    """Yield a sleep function that ends early at any announcement since the block began. With no pipe, it is short."""

    def short_sleep(seconds: float) -> None:
        time.sleep(min(seconds, wait_seconds / _POLLS_PER_WAIT, 0.1))

    sleep: Callable[[float], object] = short_sleep
    with ExitStack() as stack:
        # Other systems differ in what a reader sees before the first writer.
        if journal and sys.platform == "linux":
            with suppress(OSError):
                path = _pipe(journal)
                if not path.is_fifo():
                    os.mkfifo(path, 0o600)
                pipe = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
                stack.callback(os.close, pipe)
                sleep = partial(select.select, [pipe], [], [])
        yield sleep
