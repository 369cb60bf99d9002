"""Installing and checking Claude Code's bridge: our hooks in its settings, and the `/handoff` skill."""

from __future__ import annotations

import json
import os
import time
from pathlib import Path
from typing import Any

from handoff.adapters.base import presence
from handoff.adapters.base.bridge import Bridge, Launch
from handoff.adapters.base.folders import project_files
from handoff.adapters.claude import INFO, fallback_fence, hooks, set_up_query
from handoff.adapters.claude.program import ClaudeProgram
from handoff.adapters.claude.sessions import ClaudeSessions
from handoff.adapters.support import arguments, bridges, fence_trial, hook_command, hook_settings
from handoff.adapters.support.documents import read_json
from handoff.adapters.support.hook_events import NUDGE
from handoff.core.session import Session
from handoff.core.text import one_line
from handoff.system import deadlines, dirs, processes
from handoff.system.processes import Process

# With these it runs no hook, though it still lists them.
_WITHOUT_HOOKS = {"--bare", "--safe-mode"}
_SWITCHES = ("CLAUDE_CODE_SIMPLE", "CLAUDE_CODE_SAFE_MODE")
_SOURCE_FLAGS: dict[str, int | None] = {"--setting-sources": 1, "--settings": 1, "--restricted": 0}


class ClaudeBridge(Bridge):
    """The hooks through which Claude Code reports its sessions and obeys a fence."""

    program: ClaudeProgram
    switches = _SWITCHES
    is_checked_by_runner = True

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
            lambda: fallback_fence.install(self.program.home),
        )

    def uninstall(self) -> None:
        hook_settings.remove(self.program.settings_file, self.program.name)
        fallback_fence.uninstall(self.program.home)
        bridges.take_out_skill(self.program.home / "skills/handoff/SKILL.md")

    def installed(self) -> bool:
        return bool(hook_settings.positions(self.program.settings_file, self.program.name))

    def launch_of(self, process: Process | None) -> Launch:
        flags = arguments.given(process.options(), _SOURCE_FLAGS) if process else []
        return Launch(arguments.as_words(flags), super().launch_of(process).variables)

    def sources(self, cwd: Path, launch: Launch) -> list[Path]:
        own = [self.file, self.program.home / "remote-settings.json", *self.program.managed_files()]
        named = [cwd / word for word in launch.words if not word.lstrip().startswith(("-", "{"))]
        return own + named + project_files(cwd, ".claude/settings.json", ".claude/settings.local.json")

    def fault(self, cwd: Path, launch: Launch) -> str:
        flags = dict(arguments.given(launch.words, _SOURCE_FLAGS))
        given = _flag_settings("".join(flags.pop("--settings", [])), cwd)
        words = arguments.as_words(flags.items())
        answers = self.program.recent.shared(
            (cwd, words, given), lambda: set_up_query.ask(self.program, cwd, words, given)
        )
        return fault_in(self.program, answers, cwd, Launch(words, launch.variables))

    def unbridged(self) -> list[Process]:
        """List the processes that run no hook of ours.

        Hooks in the settings reach a running process, unless it was told to skip them.
        """
        running = filter(None, map(processes.find, self.sessions.running()))
        return [
            process
            for process in running
            if not self.installed()
            or _WITHOUT_HOOKS.intersection(process.options())
            or _switch_in(process.environment())
        ]

    def unseen(self) -> list[Process]:
        """Return the processes of this home that keep no record of themselves, or work without a transcript."""
        program = self.program
        running = self.sessions.running()
        found = program.agents_among(processes.own())
        # A wrapper that starts it has the same name, and so has a child until it has started its own program.
        parents = {process.parent for process in found}
        unseen = []
        for process in (each for each in found if program.home_of(each) == program.home_of(None)):
            record = running.get(process.pid)
            if record is None:
                is_seen = process.pid in parents or process.parent in running
            else:
                is_seen = record.get("status") == "idle" or self.sessions.find(record.get("sessionId", "")) is not None
            if not is_seen:
                unseen.append(process)
        return unseen

    def unfenceable(self, session: Session, repos: list[Path]) -> list[Process]:
        # A running process notices changed settings within three seconds.
        if (
            session.state.live
            and self.program.settings_file.exists()
            and not presence.open_records(self.program.name, [session.id])
        ):
            deadlines.sleep(min(3, max(0, self.program.settings_file.stat().st_mtime + 3 - time.time())))
        running = self.sessions.running()
        return [process for process in self.unbridged() if running.get(process.pid, {}).get("sessionId") == session.id]


def fault_in(program: ClaudeProgram, answers: set_up_query.Answers, cwd: Path, launch: Launch) -> str:
    """Return why a session that loads this would not obey a fence, or nothing if it would."""
    variables = launch.variables | answers.variables
    if switch := _switch_in(variables):
        return f"{switch} turns its hooks off"
    if answers.hooks_off:
        layers = [name for name, settings in answers.sources.items() if settings.get("disableAllHooks")]
        return f'"disableAllHooks" is set in its {layers[-1]}' if layers else "a managed policy turns its hooks off"
    commands = {hook["event"]: hook["commandText"] for hook in answers.hooks if _is_our_guard(hook)}
    if not commands and answers.errors:
        error = answers.errors[0]
        detail = ": ".join(str(error[key]) for key in ("path", "message") if error.get(key))
        return f"it skips {dirs.short(error.get('file', program.settings_file))} ({one_line(detail, 200)})"
    if not commands and launch.words:
        return (
            f"it was started with `{' '.join(launch.words)}`, and so does not read {dirs.short(program.settings_file)}"
        )
    return fence_trial.hooks_fault(program, commands, cwd, variables | {"CLAUDE_PID": str(os.getpid())})


def _is_our_guard(hook: dict[str, Any]) -> bool:
    """Return whether a listed hook is ours, and still sees every call and is waited for."""
    config = hook.get("editable", {}).get("config", {})
    is_narrowed = hook.get("matcher") not in (None, "", "*") or config.get("async") or config.get("if")
    return hook_command.is_ours(hook.get("commandText", ""), INFO.name) and not is_narrowed


def _switch_in(variables: dict[str, str]) -> str:
    """Return the variable that turns hooks off, if one is set."""
    return next((name for name in _SWITCHES if variables.get(name, "").lower() in ("1", "true", "yes", "on")), "")


def _flag_settings(value: str, cwd: Path) -> dict[str, Any]:
    """Return what --settings gave, which is JSON or the name of a file."""
    if value.lstrip().startswith("{"):
        return dict(json.loads(value))
    return read_json(cwd / value) if value else {}
