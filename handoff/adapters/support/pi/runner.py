"""What Pi and OMP share when they run in a pane on the workstation."""

from __future__ import annotations

from pathlib import Path
from typing import Generic, TypeVar

from handoff.adapters.base.runner import Runner, Spawn
from handoff.adapters.support.pi.history import PiFamilyHistory
from handoff.adapters.support.pi.program import PiFamilyProgram
from handoff.core.session import Profile
from handoff.store import board

P = TypeVar("P", bound=PiFamilyProgram)


class PiFamilyRunner(Runner, Generic[P]):
    """Runs an agent whose bridge takes prompts and interrupts as signals."""

    trouble = r".*No API key.*"

    def __init__(self, program: P, history: PiFamilyHistory, id: str, cwd: Path, spawn: Spawn) -> None:
        super().__init__(id, cwd, spawn)
        self.program = program
        self.history = history

    def prepare(self, profile: Profile) -> None:
        self.program.check_model(profile, self.cwd)

    def send(self, id: str, profile: Profile, text: str) -> None:
        board.signal(self.program.name, id, "prompt", text=text)

    def interrupt(self, id: str) -> None:
        board.signal(self.program.name, id, "interrupt")
