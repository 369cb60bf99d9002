"""Our hooks and skill in Claude Code's settings."""

from __future__ import annotations

import time
from pathlib import Path

from handoff.adapters import presence
from handoff.adapters.base import Bridge
from handoff.adapters.claude import hooks
from handoff.adapters.claude.program import ClaudeProgram
from handoff.adapters.claude.sessions import ClaudeSessions
from handoff.adapters.support import bridges, hook_command, hook_settings
from handoff.adapters.support.hook_events import NUDGE
from handoff.core.session import Session
from handoff.system import processes
from handoff.system.processes import Process

_WITHOUT_HOOKS = {"--bare", "--safe-mode"}


class ClaudeBridge(Bridge):
    program: ClaudeProgram

    def __init__(self, program: ClaudeProgram, sessions: ClaudeSessions) -> None:
        super().__init__(program)
        self.sessions = sessions

    @property
    def file(self) -> Path:
        return self.program.settings_file

    def install(self) -> bool:
        name = self.program.name
        handlers = {
            event: {"type": "command", "command": hook_command.for_event(name, event), "timeout": seconds}
            for event, seconds in hooks.TIMEOUTS.items()
        }
        for event in (event for event, kind in hooks.EVENTS.items() if kind == NUDGE):
            handlers[event] |= {"asyncRewake": True}
        return bridges.install_all(
            lambda: hook_settings.add(self.file, name, handlers),
            lambda: bridges.place_skill(self.program.home / "skills/handoff/SKILL.md", "claude/SKILL.md"),
        )

    def uninstall(self) -> None:
        hook_settings.remove(self.program.settings_file, self.program.name)
        bridges.take_out_skill(self.program.home / "skills/handoff/SKILL.md")

    def installed(self) -> bool:
        return bool(hook_settings.positions(self.program.settings_file, self.program.name))

    def fault(self) -> str:
        return bridges.hook_script_fault()

    def unbridged(self) -> list[Process]:
        """Hooks in the settings reach a running process, unless it was told to skip them."""
        running = filter(None, map(processes.find, self.sessions.running()))
        return [
            p
            for p in running
            if not self.installed() or _WITHOUT_HOOKS.intersection(p.options()) or self.program.hooks_off(Path(p.cwd()))
        ]

    def unseen(self) -> list[Process]:
        return []

    def unfenceable(self, session: Session, repos: list[Path]) -> list[Process]:
        # A running process notices changed settings within three seconds.
        if (
            session.state.live
            and self.program.settings_file.exists()
            and not presence.open_records(self.program.name, [session.id])
        ):
            time.sleep(min(3, max(0, self.program.settings_file.stat().st_mtime + 3 - time.time())))
        running = self.sessions.running()
        return [process for process in self.unbridged() if running.get(process.pid, {}).get("sessionId") == session.id]
