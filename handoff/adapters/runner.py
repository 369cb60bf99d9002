"""What the launcher needs, to start an agent in its pane on the workstation."""

from __future__ import annotations

import subprocess
from abc import ABC, abstractmethod
from pathlib import Path
from typing import Generic, TypeVar

from handoff.core.session import Profile

A = TypeVar("A")


class Spawn(ABC):
    @abstractmethod
    def __call__(
        self, argv: list[str], variables: dict[str, str], log: Path | None = None, vital: bool = True
    ) -> subprocess.Popen[bytes]:
        """Start a process of the agent: on the pane's terminal, or with its output in the log.

        The session is dead once a vital one ends.
        """


class Runner(ABC, Generic[A]):
    """One life of the agent in a pane.

    `boot` and `prepare` refuse, before the fence, a session that could not go on here. Nothing before `begin` may ask
    the model.
    """

    def __init__(self, agent: A, id: str, cwd: Path, spawn: Spawn) -> None:
        self.agent, self.id, self.cwd, self.spawn = agent, id, cwd, spawn

    def boot(self, profile: Profile) -> None:
        """Before the files have arrived."""
        return

    def prepare(self, profile: Profile) -> None:
        """The worktree is there."""
        return

    def rehearse(self, profile: Profile) -> None:
        """While the laptop stops the session and sends it: whatever makes `begin` quicker."""
        return

    @abstractmethod
    def begin(self, profile: Profile, prompt: str | None) -> None:
        """Resume the session with exactly its profile."""

    def show(self, profile: Profile) -> bool:
        """Called often once the model has answered: keep a UI up, if `begin` did not. False if the user quit it."""
        return True


def option(flag: str, value: str) -> list[str]:
    return [flag, value] if value else []
