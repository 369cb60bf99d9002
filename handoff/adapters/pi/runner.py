"""Pi in its pane on the workstation."""

from __future__ import annotations

from pathlib import Path

from handoff.adapters.base import Runner, Spawn, option
from handoff.adapters.pi.history import PiHistory
from handoff.adapters.pi.program import PiProgram
from handoff.adapters.support import overlay
from handoff.core.session import Profile
from handoff.store import board
from handoff.system import files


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
        command += self._overlay_words()
        if self.program.asks_for_trust():
            command.append("--approve" if profile.trusted else "--no-approve")
        if prompt is not None:
            # Pi has no `--`: a word that starts with a dash is a flag, and one with @ is a file.
            command.append(f" {prompt}" if prompt.startswith(("-", "@")) else prompt)
        self.spawn(command, {})

    def send(self, id: str, profile: Profile, text: str) -> None:
        board.signal(self.program.name, id, "prompt", text=text)

    def interrupt(self, id: str) -> None:
        board.signal(self.program.name, id, "interrupt")

    def _overlay_words(self) -> list[str]:
        """Less each extension that the workstation has too, since Pi refuses a tool that is registered twice."""
        words = overlay.arguments(self.spawn.overlay)
        for at in reversed([at for at, word in enumerate(words) if word == "--extension"]):
            brought = Path(words[at + 1])
            if _contents(brought) == _contents(self.program.home / "extensions" / brought.name):
                del words[at : at + 2]
        return words


def _contents(entry: Path) -> dict[str, bytes]:
    return {name: path.read_bytes() for name, path in ({"": entry} if entry.is_file() else files.below(entry)).items()}
