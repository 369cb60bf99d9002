"""The part of an adapter that runs its agent in a pane on the workstation, and what the launcher gives it."""

from __future__ import annotations

import re
import subprocess
from abc import ABC, abstractmethod
from pathlib import Path
from typing import ClassVar, Protocol

from handoff.core.readback import Loaded
from handoff.core.session import Profile, SessionState

# The obstacle to a prompt while the agent has not opened the session yet.
STARTING = "the agent's start"


class Pane(Protocol):
    """The terminal that the agent has on the workstation."""

    def screen(self) -> str:
        """Return the text that the terminal shows."""

    def press(self, key: str) -> None:
        """Send one key."""

    def paste(self, text: str) -> None:
        """Send text as a paste, so that none of it is taken for a key."""


class Spawn(ABC):
    """The launcher's way of starting an agent's processes, with the pane and overlay that they get."""

    # The folder of the handoff's overlay.
    overlay: Path
    pane: Pane

    @abstractmethod
    def __call__(
        self, argv: list[str], variables: dict[str, str], log: Path | None = None, vital: bool = True
    ) -> subprocess.Popen[bytes]:
        """Start a process of the agent: on the pane's terminal, or with its output in the log.

        The session is dead once a vital one ends.
        """


class Runner(ABC):
    """Runs the agent in a pane on the workstation, from its start to its end.

    The launcher calls `boot`, `prepare`, `read_back`, `rehearse` and `begin`, in that order. `boot` and `prepare`
    refuse, before the fence, a session that could not go on here. Nothing before `begin` may ask the model.
    """

    # Text on the screen that means the agent waits for its user before it will start.
    dialogs: ClassVar[tuple[str, ...]] = ()
    # A line on the screen that means the model is not answering, where no hook or record says so.
    trouble: ClassVar[str] = r"(?!)"
    # A line on the screen that shows a compaction, during which some providers send nothing.
    compacting: ClassVar[str] = r"(?!)"
    # How long it may take to start before its screen is worth reading, which would only slow it down.
    start_seconds: ClassVar[float] = 1.5
    # The names of a repo's files that `prepare` has the agent read once and for all.
    loads: ClassVar[str] = ""
    # Whether `begin` needs what `read_back` learns, even for a session with no set-up to verify.
    always_reads_back: ClassVar[bool] = False

    def __init__(self, id: str, cwd: Path, spawn: Spawn) -> None:
        self.id = id
        self.cwd = cwd
        self.spawn = spawn

    def boot(self, profile: Profile) -> None:
        """Check and start what needs none of the session's files, which have not arrived yet."""
        return

    def prepare(self, profile: Profile) -> None:
        """Check and start what needs the worktree, which is there now."""
        return

    def read_back(self, profile: Profile) -> Loaded | None:
        """Ask the agent what the session would load after `prepare`, or return None if it cannot be asked."""
        return None

    def rehearse(self, profile: Profile) -> None:
        """Do whatever makes `begin` quicker, while the laptop stops the session and sends it."""
        return

    @abstractmethod
    def begin(self, profile: Profile, prompt: str | None) -> None:
        """Resume the session with exactly its profile."""

    def dismiss(self) -> None:
        """Close a dialog that needs no user, in the way that changes least.

        It is called while the session is not open yet, or waits.
        """
        return

    def obstacle(self, id: str, state: SessionState) -> str:
        """Return what keeps a session that runs no turn from taking a prompt now, or nothing."""
        return "" if state.live else STARTING

    @abstractmethod
    def send(self, id: str, profile: Profile, text: str) -> None:
        """Give that session a prompt, as text. What the user has half typed stays."""

    @abstractmethod
    def interrupt(self, id: str) -> None:
        """End the turn under way."""

    def is_compacting(self, screen: str) -> bool:
        """Return whether the agent is compacting the history."""
        return bool(re.search(self.compacting, screen))

    def show(self, profile: Profile) -> bool:
        """Keep a UI up, if `begin` did not start one. Return False if the user has quit it.

        It is called often, once the model has answered.
        """
        return True


def option(flag: str, value: str) -> list[str]:
    """Return a flag with its value, or nothing if the value is empty."""
    return [flag, value] if value else []
