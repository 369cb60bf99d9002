"""Our file of hooks and our skill in Copilot CLI's home."""

from __future__ import annotations

import json
from pathlib import Path

from handoff.adapters import presence
from handoff.adapters.base import Bridge
from handoff.adapters.copilot import holders, hooks
from handoff.adapters.copilot.program import CopilotProgram
from handoff.adapters.support import bridges, hook_command
from handoff.core.session import Session
from handoff.system import birth
from handoff.system.processes import Process


class CopilotBridge(Bridge):
    program: CopilotProgram

    reload_advice = "Restart each running Copilot CLI, with its hooks on."

    @property
    def file(self) -> Path:
        return self.program.hooks_file

    def install(self) -> bool:
        commands = {event: hook_command.for_event(self.program.name, event) for event in hooks.EVENTS}
        # Any hook for this event makes it write each failed try into the history.
        commands["ErrorOccurred"] = "true"
        # When its time runs out, a hook counts as a yes.
        events = {event: [{"type": "command", "command": each, "timeout": 600}] for event, each in commands.items()}
        return bridges.install_all(
            lambda: bridges.place_bridge(self.file, json.dumps({"version": 1, "hooks": events}, indent=2) + "\n"),
            lambda: bridges.place_skill(self.program.home / "skills/handoff/SKILL.md", "copilot/SKILL.md"),
        )

    def uninstall(self) -> None:
        bridges.take_out(self.program.hooks_file, self.program.hooks_file.parent)
        bridges.take_out_skill(self.program.home / "skills/handoff/SKILL.md")

    def installed(self) -> bool:
        return self.program.hooks_file.exists()

    def fault(self) -> str:
        return bridges.hook_script_fault()

    def unbridged(self) -> list[Process]:
        """It reads its hooks as it starts, and runs none before its first prompt."""
        since = self.program.hooks_file.stat().st_mtime if self.installed() else float("inf")
        heard = {record["pid"] for record in presence.records(self.program.name) if presence.alive(record)}
        return [
            process
            for process in self.program.processes()
            if ((birth.started(process.pid) or since) + 1 < since and process.pid not in heard)
            or self.program.hooks_off(Path(process.cwd()))
        ]

    def unseen(self) -> list[Process]:
        return []

    def unfenceable(self, session: Session, repos: list[Path]) -> list[Process]:
        pids = {session.state.pid, *(pid for _, pid in holders.locking(self.program, session.id))}
        return [process for process in self.unbridged() if process.pid in pids]
