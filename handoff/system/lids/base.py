"""What handoff needs of a lid, on any system."""

from __future__ import annotations

from abc import ABC, abstractmethod

from handoff.core.errors import Notice

WITHOUT_THE_LID = "Run `handoff start --all` before you close it. The setting `standby` makes that quick."


def not_held(message: str, hint: str = WITHOUT_THE_LID) -> Notice:
    """Return the error for a lid that handoff cannot hold."""
    return Notice("lid_not_held", message, hint)


class Lid(ABC):
    """One process's hold on the lid. It ends with the `with` block, or with that process, however that ends."""

    def __enter__(self) -> Lid:
        return self

    def __exit__(self, *_: object) -> None:
        self.let_go()

    @abstractmethod
    def problem(self) -> Notice | None:
        """Return why a hold would do nothing on this machine, if that is so."""

    @abstractmethod
    def is_shut(self) -> bool:
        """Return whether the lid is closed, and the laptop would sleep for that. A docked one would not."""

    @abstractmethod
    def hold(self) -> None:
        """Keep the lid from putting the laptop to sleep, or raise why that cannot be done."""

    @abstractmethod
    def wait_until_shut(self, seconds: float) -> bool:
        """Wait up to this long, and return whether the lid is shut."""

    @abstractmethod
    def let_go(self) -> None:
        """End the hold. If the lid is shut, the laptop sleeps."""

    @abstractmethod
    def lock_screen(self) -> None:
        """Lock the screen, if the sleep that is being held off would have."""
