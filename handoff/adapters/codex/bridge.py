"""Our hooks, their trust, a rule and a skill in Codex's home."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from handoff.adapters import presence
from handoff.adapters.base import Bridge
from handoff.adapters.codex import config, hooks
from handoff.adapters.codex.history import CodexHistory
from handoff.adapters.codex.program import CodexProgram
from handoff.adapters.support import bridges, hook_settings
from handoff.core.errors import Failure
from handoff.core.session import Session
from handoff.system import build
from handoff.system.processes import Process


class CodexBridge(Bridge):
    program: CodexProgram
    reload_advice = "Restart each Codex that runs with --no-daemon."

    def __init__(self, program: CodexProgram, history: CodexHistory) -> None:
        super().__init__(program)
        self.history = history
        self._skill = program.user_home / ".agents/skills/handoff/SKILL.md"

    def _handlers(self) -> dict[str, dict[str, Any]]:
        handler = {"type": "command", "command": bridges.hook_command(self.program.name)}
        return {event: handler | {"timeout": seconds} for event, seconds in hooks.TIMEOUTS.items()}

    def _trust_entries(self) -> dict[str, str]:
        handlers, positions = self._handlers(), hook_settings.positions(self.program.hooks_file, self.program.name)
        return dict(
            config.trust_entry(self.program.hooks_file, event, at, handlers.get(event, {}))
            for event, at in positions.items()
        )

    def install(self) -> bool:
        config.read(self.program.config_file)
        changed = bridges.install_hook_script() | bridges.place_skill(self._skill, "codex/SKILL.md")
        changed |= bridges.place(
            self.program.home / "rules/handoff.rules", (build.AGENTS / "codex/handoff.rules").read_text()
        )
        if hook_settings.add(self.program.hooks_file, self.program.name, self._handlers()) | config.set_trust(
            self.program.config_file, self._trust_entries()
        ):
            changed = True
            self._reload()
        return changed

    def _reload(self) -> None:
        with self.program.daemon() as daemon:
            if daemon:
                daemon.call("config/batchWrite", edits=[], reloadUserConfig=True)

    def uninstall(self) -> None:
        if entries := self._trust_entries():
            config.drop_trust(self.program.config_file, list(entries))
            hook_settings.remove(self.program.hooks_file, self.program.name)
            self._reload()
        bridges.take_out(self.program.home / "rules/handoff.rules", self.program.home / "rules")
        bridges.take_out_skill(self._skill)

    def installed(self) -> bool:
        return bool(self._trust_entries())

    def fault(self) -> str:
        return bridges.hook_script_fault()

    def unbridged(self) -> list[Process]:
        """A process of its own reads its hooks once, so only a record shows that it has ours."""
        hooked = {record["pid"] for record in presence.records(self.program.name) if presence.alive(record)}
        return [process for process in self.program.processes() if process.pid not in hooked]

    def unseen(self) -> list[Process]:
        return []

    def unfenceable(self, session: Session, repos: list[Path]) -> list[Process]:
        if not config.trusts(self.program.config_file, self._trust_entries()):
            raise Failure("bridge_missing", "Codex does not trust handoff's hooks.", "Run `handoff install`.")
        if (
            not self.history.is_loaded(session.id)
            or presence.open_records(self.program.name, [session.id])
            or self.program.status(session.id)
        ):
            return []
        # One that started after the hooks were trusted has them, and has just not been given a prompt yet.
        loaded = self.history.lock(session.id).stat().st_mtime
        idle = self.history.turn_is_over(session.id) and loaded > self.program.hooks_file.stat().st_mtime
        if idle:
            return []
        message = "The Codex that has this session open has not loaded handoff's hooks, so it cannot be fenced."
        raise Failure("bridge_missing", message, "Restart it, or the editor that runs it.")
