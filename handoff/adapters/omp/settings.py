"""Reading an OMP session's model, thinking level, approval mode and set-up."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path

from handoff.adapters.base.settings import Flag, Settings
from handoff.adapters.omp import added_folders, effective_settings, items, resume_flags
from handoff.adapters.omp.history import OmpHistory
from handoff.adapters.omp.program import OmpProgram
from handoff.adapters.support import guard_plugins, launch_options
from handoff.adapters.support.added_folders import resolved
from handoff.adapters.support.items import added_folder
from handoff.adapters.support.json_lines import rows_backwards
from handoff.adapters.support.pi.items import TRIAL
from handoff.core.overlay import Item
from handoff.core.session import Profile, Session

_LEVELS = ("off", "minimal", "low", "medium", "high", "xhigh", "max", "auto")


class OmpSettings(Settings):
    """What an OMP session must keep when it moves."""

    carried = (".omp/config.yml", ".omp/settings.json")

    def __init__(self, program: OmpProgram, history: OmpHistory) -> None:
        self.program = program
        self.history = history

    def config_files(self, cwd: Path) -> list[Path]:
        return [self.program.home / "models.yml", self.program.home / "mcp.json"]

    def items(self, session: Session, roots: list[Path]) -> Iterator[Item]:
        yield from guard_plugins.with_guards(items.collect(self.program, session), Path(session.cwd), TRIAL)
        yield from (added_folder(folder, roots) for folder in self.added_folders(session))

    def added_folders(self, session: Session) -> list[Path]:
        names = added_folders.in_header(self.history.transcript(session.id))
        if not launch_options.last_record(session.agent, session.id):
            # It has never run, so it gets what a session that began here would.
            names += (
                effective_settings.in_force(self.program, session).get("workspace", {}).get(added_folders.FIELD, [])
            )
        return resolved(session, names)

    def installed(self) -> list[str]:
        return [item.name for item in items.installed(self.program)]

    def profile(self, session: Session, roots: list[Path]) -> Profile:
        path = self.history.require_transcript(session.id)
        settings = effective_settings.in_force(self.program, session)
        changes = rows_backwards(path, containing='"type":"model_change"')
        chosen = next((row["model"] for row in changes if row.get("role") != "fallback" and "model" in row), "")
        levels = rows_backwards(path, containing='"type":"thinking_level_change"')
        variant = next((row.get("configured") or row.get("thinkingLevel") or "" for row in levels), "")
        if not chosen:
            # It has never run, so it gets what a session that began here would.
            chosen = settings.get("modelRoles", {}).get("default", "")
            name, _, level = chosen.rpartition(":")
            if level in _LEVELS:
                chosen = name
                variant = level
            else:
                variant = settings.get("defaultThinkingLevel", "")
        provider, _, model = chosen.partition("/") if "/" in chosen else ("", "", "")
        mode = settings.get("tools", {}).get("approvalMode", "yolo")
        return Profile(self.program.version(), provider, model, variant, permissions=mode)

    def will_ask(self, profile: Profile) -> str:
        return "" if profile.permissions == "yolo" else profile.permissions

    def resume_flags(self, session: Session, profile: Profile) -> list[Flag]:
        return resume_flags.of(launch_options.last_record(session.agent, session.id).get("arguments", []))
