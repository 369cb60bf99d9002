"""An adapter: what handoff needs from an agent, as a few parts that each have a file in this folder.

docs/adding-an-agent.md says how to add one.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

from handoff.adapters.base.bridge import Bridge
from handoff.adapters.base.history import EMPTY_REPLY, Answer, History
from handoff.adapters.base.local_setup import LocalSetup
from handoff.adapters.base.program import Program
from handoff.adapters.base.runner import STARTING, Runner, Spawn
from handoff.adapters.base.sessions import Sessions
from handoff.adapters.base.settings import Settings
from handoff.adapters.base.transfer import Transfer

# What code outside the adapters takes from here.
__all__ = ["EMPTY_REPLY", "STARTING", "Agent", "Answer", "Runner", "Spawn"]


@dataclass(frozen=True)
class Agent:
    """One agent's adapter: all of its parts, for one home folder."""

    program: Program
    history: History
    transfer: Transfer
    sessions: Sessions
    bridge: Bridge
    settings: Settings
    # Makes a runner, given a session, its folder and the way to start processes.
    runner: Callable[[str, Path, Spawn], Runner]
    local_setup: LocalSetup

    @property
    def name(self) -> str:
        """Return the agent's name in records and JSON."""
        return self.program.name

    @property
    def label(self) -> str:
        """Return the agent's name as the user reads it."""
        return self.program.label

    def resume_command(self, id: str, flags: Iterable[str] = ()) -> list[str]:
        """Return the command that resumes the session with these flags, in whichever home it has."""
        return self.program.in_home([*self.sessions.resume_command(id), *flags])
