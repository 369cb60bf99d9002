"""A Pi session's model and thinking level."""

from __future__ import annotations

from pathlib import Path

from handoff.adapters.base import Settings
from handoff.adapters.pi.history import PiHistory
from handoff.adapters.pi.program import PiProgram
from handoff.adapters.support.rows import rows_backwards
from handoff.core.session import Profile, Session


class PiSettings(Settings):
    def __init__(self, program: PiProgram, history: PiHistory) -> None:
        self.program, self.history = program, history

    def config_files(self, cwd: Path) -> list[Path]:
        return [self.program.home / "models.json"]

    def profile(self, session: Session) -> Profile:
        path, provider, model = self.history.require_transcript(session.id), "", ""
        for row in rows_backwards(path, containing='"provider"'):
            source = row if row.get("type") == "model_change" else row.get("message", {})
            if source.get("provider"):
                provider, model = source["provider"], source.get("modelId") or source.get("model", "")
                break
        levels = (row.get("thinkingLevel") for row in rows_backwards(path, containing='"thinking_level_change"'))
        return Profile(self.program.version(), provider, model, variant=next(filter(None, levels), ""))
