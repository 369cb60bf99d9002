"""Installing and checking Copilot CLI's bridge: our file of hooks, and the `/handoff` skill."""

from __future__ import annotations

import json
from pathlib import Path

from handoff.adapters.base import presence
from handoff.adapters.base.bridge import Bridge, Launch
from handoff.adapters.base.folders import project_files
from handoff.adapters.copilot import discovery, hooks, session_processes
from handoff.adapters.copilot.history import EVENTS
from handoff.adapters.copilot.program import CopilotProgram
from handoff.adapters.support import bridges, fence_trial, hook_command, hook_settings
from handoff.adapters.support.json_lines import rows_backwards
from handoff.adapters.support.transcripts import time_of
from handoff.core.session import Session
from handoff.system import birth, dirs
from handoff.system.processes import Process

# What it calls the events that refuse, when it lists them.
_HOOK_TYPES = {"UserPromptSubmit": "userPromptSubmitted", "PreToolUse": "preToolUse"}
_PROJECT_SETTINGS = [
    f"{top}/settings{end}" for top in (".claude", ".github/copilot") for end in (".json", ".local.json")
]


class CopilotBridge(Bridge):
    """The hooks through which Copilot CLI reports its sessions and obeys a fence."""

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

    def sources(self, cwd: Path, launch: Launch) -> list[Path]:
        own = [self.file, self.program.home / "settings.json", self.program.home / "config.json"]
        return [*own, *Path("/etc/github-copilot").rglob("*.json"), *project_files(cwd, *_PROJECT_SETTINGS)]

    def fault(self, cwd: Path, launch: Launch) -> str:
        # Its list of hooks does not show this setting, which its manual says turns them all off.
        if self.program.hooks_off(cwd):
            return '"disableAllHooks" is set in its settings'
        if found := self.program.recent.shared(cwd, lambda: discovery.discover(self.program, cwd)):
            # It names a file below the folder by its relative path.
            ours = [hook for hook in found.hooks if (cwd / hook.get("source", "")).resolve() == self.file.resolve()]
            if not {hook["hookType"] for hook in ours if hook["enabled"]}.issuperset(_HOOK_TYPES.values()):
                return f"the hooks in {dirs.short(self.file)} are disabled or cannot be loaded"
        handlers = hook_settings.read(self.file).get("hooks", {})
        commands = {event: str(handlers[event][0].get("command")) for event in _HOOK_TYPES if handlers.get(event)}
        return fence_trial.hooks_fault(self.program, commands, cwd, {})

    def unbridged(self) -> list[Process]:
        """List the processes that started before the bridge was installed, or took a prompt without running it.

        A process reads its hooks as it starts, and runs none before its first prompt.
        """
        since = self.program.hooks_file.stat().st_mtime if self.installed() else float("inf")
        heard = {record["pid"] for record in presence.records(self.program.name) if presence.alive(record)}
        prompted = {
            pid
            for id, pid in session_processes.locking(self.program)
            if pid not in heard and self._was_prompted(id, pid)
        }
        return [
            process
            for process in self.program.processes()
            if process.pid not in heard
            and (process.pid in prompted or (birth.started(process.pid) or since) + 1 < since)
        ]

    def _was_prompted(self, session: str, pid: int) -> bool:
        """Return whether the session's history has a prompt from after the start of this process."""
        path = self.program.sessions / session / EVENTS
        started = birth.started(pid)
        prompts = rows_backwards(path, 0, '"user.message"') if path.exists() else []
        last = next((row for row in prompts if row.get("type") == "user.message"), None)
        return last is not None and started is not None and time_of(last) > started + 1

    def unseen(self) -> list[Process]:
        return []

    def unfenceable(self, session: Session, repos: list[Path]) -> list[Process]:
        pids = {session.state.pid, *(pid for _, pid in session_processes.locking(self.program, session.id))}
        return [process for process in self.unbridged() if process.pid in pids]
