"""The part of an adapter that installs the bridge into its agent, and checks that the agent loads it."""

from __future__ import annotations

from abc import ABC, abstractmethod
from pathlib import Path
from typing import ClassVar, NamedTuple

from handoff.adapters.base import presence
from handoff.adapters.base.program import Program
from handoff.core.session import Session
from handoff.system.processes import Process


class Launch(NamedTuple):
    """Those of an agent's flags and variables that bear on whether it loads the bridge."""

    words: list[str]
    variables: dict[str, str]


class Bridge(ABC):
    """Installs and checks what handoff puts into the agent, so that a session can be fenced."""

    # What makes a running process load a bridge that was installed after it started.
    reload_advice: ClassVar[str] = ""
    # The variables with which the agent may skip the bridge.
    switches: ClassVar[tuple[str, ...]] = ()
    # Whether the runner starts the agent before the fence, and sees for itself that it has loaded the bridge.
    is_checked_by_runner: ClassVar[bool] = False

    def __init__(self, program: Program) -> None:
        self.program = program

    @property
    @abstractmethod
    def file(self) -> Path:
        """Return the file of the agent's that holds the bridge. The user may share it between machines."""

    @abstractmethod
    def install(self) -> bool:
        """Put the bridge in place, and return whether anything changed."""

    @abstractmethod
    def uninstall(self) -> None:
        """Take the bridge out, and leave the user's own settings as they are."""

    @abstractmethod
    def installed(self) -> bool:
        """Return whether the bridge is in its file."""

    def launch_of(self, process: Process | None) -> Launch:
        """Return how this process was started, or how a new one would be."""
        environment = (process and process.environment()) or self.program.environment
        return Launch([], {name: environment[name] for name in self.switches if environment.get(name)})

    @abstractmethod
    def sources(self, cwd: Path, launch: Launch) -> list[Path]:
        """Return every file that may decide whether the bridge loads. They only say when to ask the agent again."""

    @abstractmethod
    def fault(self, cwd: Path, launch: Launch) -> str:
        """Ask the agent, and try its bridge. Return why a session would not obey a fence, or nothing if it would."""

    def possible_holders(self, session: str, cwd: Path) -> list[Process]:
        """Return the processes that may have the session open, where no record says which one has."""
        return []

    def was_loaded_by(self, session: str, cwd: Path) -> bool:
        """Return whether this session has loaded the bridge since anything changed, so that asking is not needed."""
        return False

    def unbridged(self) -> list[Process]:
        """List the agent's running processes that have not loaded the bridge."""
        return [
            process
            for process in self.program.processes()
            if presence.bridge_of(self.program.name, process.pid) is None
        ]

    def unseen(self) -> list[Process]:
        """List the processes whose sessions cannot be listed, since only a bridge would say what they have open."""
        return self.unbridged()

    def unfenceable(self, session: Session, repos: list[Path]) -> list[Process]:
        """List the processes that might run the session, and would not see its fence."""
        return [
            process
            for process in self.unbridged()
            if session.id in process.argv or any(Path(process.cwd()).is_relative_to(repo) for repo in repos)
        ]
