"""Pi in its pane on the workstation."""

from __future__ import annotations

from pathlib import Path

from handoff.adapters.base import Runner, Spawn, option
from handoff.adapters.pi.history import PiHistory
from handoff.adapters.pi.program import PiProgram
from handoff.core.session import Profile


class PiRunner(Runner):
    trouble = r".*No API key.*"
    compacting = "Auto-compacting|Compacting context"

    def __init__(self, program: PiProgram, history: PiHistory, id: str, cwd: Path, spawn: Spawn) -> None:
        super().__init__(id, cwd, spawn)
        self.program, self.history = program, history

    def prepare(self, profile: Profile) -> None:
        self.program.check_model(profile, self.cwd)

    def begin(self, profile: Profile, prompt: str | None) -> None:
        command = [self.program.require(), "--session", str(self.history.require_transcript(self.id))]
        # Without these, Pi falls back to its default model.
        command += option("--provider", profile.provider) + option("--model", profile.model)
        command += option("--thinking", profile.variant)
        if prompt is not None:
            # Pi has no `--`: a word that starts with a dash is a flag, and one with @ is a file.
            command.append(f" {prompt}" if prompt.startswith(("-", "@")) else prompt)
        self.spawn(command, {})
