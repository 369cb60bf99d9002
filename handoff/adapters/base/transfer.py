"""The part of an adapter that exports a session's history on one machine, and imports it on the other."""

from __future__ import annotations

from abc import ABC, abstractmethod
from pathlib import Path

from handoff.adapters.base.history import History
from handoff.adapters.base.program import Program
from handoff.core.errors import Failure


class Transfer(ABC):
    """Takes a history out of the agent, and puts one in."""

    def __init__(self, program: Program, history: History) -> None:
        self.program = program
        self.history = history

    @abstractmethod
    def export(self, id: str, folder: Path) -> None:
        """Write all of the stopped session into an empty folder."""

    def export_ahead(self, id: str, folder: Path) -> None:
        """Write, before the fence, those files that `export` will most likely give again or only append to."""
        self.export(id, folder)

    def export_running(self, id: str, folder: Path) -> None:
        """Write all of a session that may be at work, as it is at one moment. `receive` must be able to take that."""
        self.export(id, folder)

    def warm_up(self, cwd: Path | None = None) -> None:
        """Do ahead the slow work that a handoff to this machine will need.

        Given `cwd`, `receive` is about to be called.
        """
        return

    @abstractmethod
    def receive(self, folder: Path, id: str, cwd: Path, fork: bool = False) -> str:
        """Make an export the session's history, bound to `cwd`, verify it from the disk, and return its id.

        It can be repeated. With `fork` the session gets a new id, the same each time for this folder.
        """

    @abstractmethod
    def create(self, cwd: Path, title: str) -> str:
        """Create a session with no turn yet, for `handoff new`, and return its id."""

    @abstractmethod
    def erase(self, id: str) -> None:
        """Delete the session's history from this machine."""

    def make_latest(self, id: str, cwd: Path) -> None:
        """Have the agent's own ways to go on, such as `--continue`, find this session in this folder.

        It is called on the laptop, after `receive`.
        """
        return

    def retire(self, id: str, successor: str) -> None:
        """Have the agent's own ways to go on pass over a session that came back under a new id."""
        return

    def move_out(self, id: str, folder: Path) -> None:
        """Move the history of a handoff that is over out of the user's own sessions, into an export."""
        return


def history_mismatch(label: str, what: str) -> Failure:
    """Return the failure for an imported history that differs from the one that was sent."""
    message = f"The history that {label} holds after the import is not the one that was sent: {what}."
    return Failure("history_mismatch", message, f"Nothing was lost. Use the same version of {label} on both machines.")
