"""An opencode session's permission rules."""

from __future__ import annotations

import json
from abc import abstractmethod
from pathlib import Path
from typing import Any

from handoff.adapters import presence
from handoff.adapters.base import Settings
from handoff.adapters.support.opencode.history import SharedHistory
from handoff.adapters.support.opencode.program import SharedProgram
from handoff.adapters.support.opencode.sessions import SharedSessions
from handoff.core.session import Session
from handoff.system import processes

AUTO_FLAGS = {"--auto", "--yolo", "--dangerously-skip-permissions"}


class SharedSettings(Settings):
    def __init__(self, program: SharedProgram, history: SharedHistory, sessions: SharedSessions) -> None:
        self.program, self.history, self.sessions = program, history, sessions

    def config_files(self, cwd: Path) -> list[Path]:
        folders = [
            self.program.config,
            *(folder / below for folder in (cwd, *cwd.parents) for below in ("", ".opencode")),
        ]
        return [folder / name for folder in folders for name in ("opencode.json", "opencode.jsonc")]

    def base_profile(self, session: Session, auto: bool) -> dict[str, Any]:
        rules = presence.latest(self.program.name, session.id, "rules") or self.rules_from_program(Path(session.cwd))
        records = presence.open_records(self.program.name, [session.id])
        pids = {record["pid"] for record in records} or {self.sessions.state(session.id).pid or 0}
        auto |= any(AUTO_FLAGS.intersection(process.options()) for pid in pids if (process := processes.find(pid)))
        portable = json.dumps(rules).replace(f'"{self.program.user_home}/', '"~/')
        return {
            "version": self.program.version(),
            "permissions": "auto" if auto else "rules",
            "options": {"rules": portable},
        }

    @abstractmethod
    def rules_from_program(self, cwd: Path) -> Any:
        """The permission rules in force in a folder, for a session that no bridge has seen."""
