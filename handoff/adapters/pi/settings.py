"""Reading a Pi session's model, thinking level, trust and set-up."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from handoff.adapters.base.settings import Flag, Settings
from handoff.adapters.pi import items, resume_flags
from handoff.adapters.pi.history import PiHistory
from handoff.adapters.pi.program import PiProgram
from handoff.adapters.support import guard_plugins, launch_options
from handoff.adapters.support.documents import read_json
from handoff.adapters.support.json_lines import rows_backwards
from handoff.adapters.support.pi.items import TRIAL
from handoff.core.overlay import Item
from handoff.core.session import Profile, Session


class PiSettings(Settings):
    """What a Pi session must keep when it moves."""

    def __init__(self, program: PiProgram, history: PiHistory) -> None:
        self.program = program
        self.history = history

    def config_files(self, cwd: Path) -> list[Path]:
        return [self.program.home / "models.json"]

    def items(self, session: Session, roots: list[Path]) -> Iterator[Item]:
        return guard_plugins.with_guards(items.collect(self.program, session), Path(session.cwd), TRIAL)

    def installed(self) -> list[str]:
        return [item.name for item in items.installed(self.program.home)]

    def profile(self, session: Session, roots: list[Path]) -> Profile:
        path = self.history.require_transcript(session.id)
        provider = ""
        model = ""
        for row in rows_backwards(path, containing='"provider"'):
            source = row if row.get("type") == "model_change" else row.get("message", {})
            if source.get("provider"):
                provider = source["provider"]
                model = source.get("modelId") or source.get("model", "")
                break
        levels = (row.get("thinkingLevel") for row in rows_backwards(path, containing='"thinking_level_change"'))
        variant = next((level for level in levels if level), "")
        trusted = items.trust(self.program, session)
        if not provider:
            # It has never run, so it gets what a session that began here would.
            own = read_json(self.program.home / "settings.json")
            own |= read_json(Path(session.cwd, ".pi/settings.json")) if trusted else {}
            provider, model, variant = (own.get(f"default{key}", "") for key in ("Provider", "Model", "ThinkingLevel"))
        return Profile(self.program.version(), provider, model, variant, trusted=trusted)

    def resume_flags(self, session: Session, profile: Profile) -> list[Flag]:
        return resume_flags.of(launch_options.last_record(session.agent, session.id).get("arguments", []))
