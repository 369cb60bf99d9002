"""Installing and checking Codex's bridge: our hooks, their trust, a command rule and the `$handoff` skill."""

from __future__ import annotations

import hashlib
import json
import os
from pathlib import Path
from typing import Any

from handoff.adapters.base import presence
from handoff.adapters.base.bridge import Bridge, Launch
from handoff.adapters.base.folders import project_files
from handoff.adapters.codex import config, hooks, set_up_query
from handoff.adapters.codex.history import CodexHistory
from handoff.adapters.codex.program import CodexProgram
from handoff.adapters.support import arguments, bridges, fence_trial, hook_command, hook_settings, sharing
from handoff.adapters.support.json_lines import rows_backwards
from handoff.adapters.support.transcripts import time_of
from handoff.core.errors import Failure
from handoff.core.session import Session
from handoff.system import birth, build, dirs, files, processes
from handoff.system.processes import Process

_SYSTEM_FOLDER = Path("/etc/codex")


class CodexBridge(Bridge):
    """The hooks through which Codex reports its threads and obeys a fence. It runs only those that are trusted."""

    program: CodexProgram
    is_checked_by_runner = True
    reload_advice = "Restart each Codex that runs with --no-daemon, or in an editor or app."

    def __init__(self, program: CodexProgram, history: CodexHistory) -> None:
        super().__init__(program)
        self.history = history
        self._skill = program.user_home / ".agents/skills/handoff/SKILL.md"

    @property
    def file(self) -> Path:
        return self.program.hooks_file

    def _handlers(self) -> dict[str, dict[str, Any]]:
        return {
            event: {"type": "command", "command": hook_command.for_event(self.program.name, event), "timeout": seconds}
            for event, seconds in hooks.TIMEOUTS.items()
        }

    def _trust_entries(self, settings: dict[str, Any]) -> dict[str, dict[str, Any]]:
        """Return what config.toml must say of our hooks in these settings: only the last of each event runs."""
        ours = hook_settings.our_groups(settings, self.program.name)
        last = {event: at for event, at, _ in ours}
        entries: dict[str, dict[str, Any]] = {}
        for event, at, handler in ours:
            key, digest = config.trust_entry(self.file, event, at, handler)
            entries[key] = {"trusted_hash": digest} | ({} if at == last[event] else {"enabled": False})
        return entries

    def install(self) -> bool:
        rules = (build.AGENTS / "codex/handoff.rules").read_text()
        return bridges.install_all(
            self._install_hooks,
            lambda: bridges.place_skill(self._skill, "codex/SKILL.md"),
            lambda: bridges.place(self.program.home / "rules/handoff.rules", rules),
        )

    def _install_hooks(self) -> bool:
        """Write our hooks and their trust, or neither: Codex skips a hook that has changed since it was trusted."""
        name = self.program.name
        handlers = self._handlers()
        config_file = self.program.config_file
        keep_earlier = self._must_keep_earlier_hooks()
        text = hook_settings.with_hooks(self.file, name, handlers, keep_earlier)
        entries = self._trust_entries(hook_settings.parse(self.file, text))
        needed = {}
        if text != bridges.read_settings(self.file):
            needed[self.file] = hook_settings.as_addition(handlers)
        if not config.has_entries(config_file, entries):
            needed[config_file] = _as_toml(entries)
        if any(map(bridges.is_read_only, needed)):
            if not self.installed():
                # No fence rests on them yet, so the user is left only the part that cannot be written.
                needed = {path: addition for path, addition in needed.items() if bridges.is_read_only(path)}
                if self.file not in needed:
                    hook_settings.add(self.file, name, handlers)
                if config_file not in needed:
                    config.set_entries(config_file, entries)
            raise bridges.ReadOnly({str(path): addition for path, addition in needed.items()})
        if needed and not self._is_trusted():
            files.write(self._trust_stamp(), "")
            self._trust_stamp().touch()
        hook_settings.add(self.file, name, handlers, keep_earlier)
        if needed:
            config.set_entries(config_file, entries)
            self._reload()
        return bool(needed)

    def _is_trusted(self) -> bool:
        """Return whether a hook of ours, of this build or an earlier one, is trusted for each event that refuses."""
        trusted = {
            event
            for event, at, handler in hook_settings.our_groups(hook_settings.read(self.file), self.program.name)
            if config.trusts(self.program.config_file, dict([config.trust_entry(self.file, event, at, handler)]))
        }
        return trusted.issuperset(hook_command.REFUSING_EVENTS)

    def _trust_stamp(self) -> Path:
        """Return the file whose time says when our hooks last went from skipped to trusted."""
        return dirs.cache() / f"codex-trusted-{hashlib.sha256(os.fsencode(self.file)).hexdigest()[:12]}"

    def _trusted_since(self) -> float:
        return self._trust_stamp().stat().st_mtime if self._trust_stamp().exists() else 0.0

    def _must_keep_earlier_hooks(self) -> bool:
        """Return whether another machine may trust a hook of an earlier build, and so would skip its replacement."""
        ours = hook_settings.our_groups(hook_settings.read(self.file), self.program.name)
        has_several = len(ours) > len({event for event, _, _ in ours})
        return has_several or bool(sharing.why_shared(self.file))

    def _reload(self) -> None:
        """Have a running daemon read its settings again."""
        with self.program.daemon() as daemon:
            if daemon:
                daemon.call("config/batchWrite", edits=[], reloadUserConfig=True)

    def uninstall(self) -> None:
        if entries := self._trust_entries(hook_settings.read(self.file)):
            if any(map(bridges.is_read_only, (self.file, self.program.config_file))):
                raise bridges.ReadOnly({str(self.file): ""})
            # From the back, since each moves the later ones up.
            config.drop_trust(self.program.config_file, list(reversed(entries)))
            hook_settings.remove(self.program.hooks_file, self.program.name)
            self._reload()
        bridges.take_out(self.program.home / "rules/handoff.rules", self.program.home / "rules")
        bridges.take_out_skill(self._skill)

    def installed(self) -> bool:
        return bool(hook_settings.positions(self.file, self.program.name))

    def launch_of(self, process: Process | None) -> Launch:
        flags = arguments.given(process.options(), dict.fromkeys(set_up_query.OVERRIDES, 1)) if process else []
        return Launch(arguments.as_words((flag, values) for flag, values in flags if "hooks" in "".join(values)), {})

    def sources(self, cwd: Path, launch: Launch) -> list[Path]:
        managed = [self.program.home / "managed_config.toml", *_SYSTEM_FOLDER.glob("*.toml")]
        return [self.file, self.program.config_file, *managed, *project_files(cwd, ".codex/config.toml")]

    def fault(self, cwd: Path, launch: Launch) -> str:
        listed = self.program.recent.shared(
            (cwd, launch.words), lambda: set_up_query.ask(self.program, cwd, launch.words)
        ).hooks
        return fault_in(self.program, listed, cwd)

    def possible_holders(self, session: str, cwd: Path) -> list[Process]:
        """List the processes in the thread's folder, or that name it, if the thread is loaded.

        A loaded thread names no process until a hook has run, and the flags of its UI can keep any from running.
        """
        if not self.history.is_loaded(session):
            return []
        running = self.program.agents_among(processes.own())
        return [each for each in running if session in each.argv or Path(each.cwd()) == cwd]

    def _ran_without_hooks(self, session: str) -> bool:
        """Return whether a thread with no record has begun a turn since it was loaded and our hooks were trusted."""
        path = self.history.transcript(session)
        events = rows_backwards(path, containing='"task_started"') if path else []
        began = next((time_of(row) for row in events if row.get("payload", {}).get("type") == "task_started"), 0)
        return began > max(self.history.lock(session).stat().st_mtime, self._trusted_since(), self.file.stat().st_mtime)

    def unbridged(self) -> list[Process]:
        """List the processes that run without the daemon and may lack our hooks.

        Such a process reads its hooks once, so it needs a record, and must have started with them trusted.
        """
        hooked = {record["pid"] for record in presence.records(self.program.name) if presence.alive(record)}
        return [
            process
            for process in self.program.processes()
            if process.pid not in hooked or (birth.started(process.pid) or 0) + 1 < self._trusted_since()
        ]

    def unseen(self) -> list[Process]:
        """List the unbridged processes that keep no history. Any other thread shows by its lock and its rollout."""
        return [process for process in self.unbridged() if "--ephemeral" in process.options()]

    def unfenceable(self, session: Session, repos: list[Path]) -> list[Process]:
        if not self.history.is_loaded(session.id) or presence.open_records(self.program.name, [session.id]):
            return []
        # The daemon takes up new hooks at once. Any other process has them if it started after they were trusted.
        loaded = self.history.lock(session.id).stat().st_mtime
        is_new = self.history.turn_is_over(session.id) and loaded > (self._trusted_since() or self.file.stat().st_mtime)
        if (is_new or self.program.status(session.id)) and not self._ran_without_hooks(session.id):
            return []
        if session.state.pid and (server := processes.find(session.state.pid)):
            return [server]
        message = "The Codex that has this session open has not loaded handoff's hooks, so it cannot be fenced."
        raise Failure("bridge_missing", message, "Restart it, or the editor that runs it.")


def _as_toml(entries: dict[str, dict[str, Any]]) -> str:
    lines = []
    for key, entry in entries.items():
        lines.append(f"[hooks.state.{json.dumps(key, ensure_ascii=False)}]")
        lines += [f"{name} = {json.dumps(value)}" for name, value in entry.items()]
    return "\n".join(lines)


def fault_in(program: CodexProgram, listed: list[dict[str, Any]], cwd: Path) -> str:
    """Return why a thread with these hooks would not obey a fence, or nothing if it would."""
    ours = [hook for hook in listed if hook_command.is_ours(hook.get("command") or "", program.name)]
    if not ours:
        return f"its hooks are turned off, or it skips {dirs.short(program.hooks_file)}"
    commands = {
        set_up_query.event_of(hook): hook["command"]
        for hook in ours
        if set_up_query.runs(hook) and hook.get("matcher") in (None, "", "*") and not hook.get("async")
    }
    if not commands.keys() >= set(hook_command.REFUSING_EVENTS):
        return f"handoff's hooks are not trusted or not enabled in {dirs.short(program.config_file)}"
    return fence_trial.hooks_fault(program, commands, cwd, {})
