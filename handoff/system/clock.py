"""The type of a clock. The `time` module is one, and a test passes in its own."""

from typing import Protocol


class Clock(Protocol):
    """What tells the time, and waits."""

    def time(self) -> float:
        """Return the seconds since 1970."""

    def monotonic(self) -> float:
        """Return the seconds since some fixed moment."""

    def sleep(self, seconds: float, /) -> None:
        """Let this much time pass."""
