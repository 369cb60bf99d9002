"""Ending a step's waits early: at a given time, or when the step is cancelled.

A process runs one step at a time, and a step may use several threads. So a deadline is put in force for the whole
process, and every wait sees it without being handed it: sleeps and retries, locks, git, hashing and the link.
Such a wait raises `Cancelled`, and the step unwinds as after any error.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager


class Cancelled(BaseException):
    """The deadline in force has passed. It is no `Exception`, so that no handler of a step's faults swallows it."""


class Deadline:
    """A moment after which waits give up. Any thread can bring it forward with `cancel`."""

    def __init__(self) -> None:
        self._passed = threading.Event()
        self._guard = threading.Lock()
        self._interrupts: list[Callable[[], object]] = []

    @property
    def has_passed(self) -> bool:
        """Whether it has been cancelled, or its time is up."""
        return self._passed.is_set()

    def cancel(self) -> None:
        """End every wait under this deadline now."""
        with self._guard:
            self._passed.set()
            for interrupt in self._interrupts:
                interrupt()

    def check(self) -> None:
        """Raise `Cancelled` if the deadline has passed."""
        if self.has_passed:
            raise Cancelled

    def sleep(self, seconds: float) -> None:
        """Sleep, or raise `Cancelled` as soon as the deadline passes."""
        self._passed.wait(seconds)
        self.check()

    @contextmanager
    def interrupting(self, interrupt: Callable[[], object]) -> Iterator[None]:
        """Run a block that waits for something else, such as a process. `interrupt` must end that wait."""
        with self._guard:
            self._interrupts.append(interrupt)
            if self.has_passed:
                interrupt()
        try:
            yield
        finally:
            with self._guard:
                self._interrupts.remove(interrupt)
        self.check()


# The last is the one in force. The first never passes.
_stack = [Deadline()]


def current() -> Deadline:
    """Return the deadline in force."""
    return _stack[-1]


def is_any_in_force() -> bool:
    """Return whether a wait might have to end early."""
    return len(_stack) > 1


@contextmanager
def in_force(deadline: Deadline, seconds: float | None = None) -> Iterator[None]:
    """Hold the block's waits to a deadline. Given `seconds`, it passes after that time at the latest."""
    timer = threading.Timer(seconds or 0, deadline.cancel)
    if seconds is not None:
        timer.start()
    _stack.append(deadline)
    try:
        yield
    finally:
        _stack.pop()
        timer.cancel()


def sleep(seconds: float) -> None:
    """Sleep under the deadline in force."""
    current().sleep(seconds)
