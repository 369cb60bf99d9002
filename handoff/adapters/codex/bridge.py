"""Our hooks, their trust, a rule and a skill in Codex's home."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

from handoff.adapters import presence
from handoff.adapters.base import Bridge
from handoff.adapters.codex import config, hooks
from handoff.adapters.codex.history import CodexHistory
from handoff.adapters.codex.program import CodexProgram
from handoff.adapters.support import bridges, hook_command, hook_settings, sharing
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
        name, handlers, config_file = self.program.name, self._handlers(), self.program.config_file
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
        hook_settings.add(self.file, name, handlers, keep_earlier)
        if needed:
            config.set_entries(config_file, entries)
            self._reload()
        return bool(needed)

    def _must_keep_earlier_hooks(self) -> bool:
        """Return whether another machine may trust a hook of an earlier build, and so would skip its replacement."""
        ours = hook_settings.our_groups(hook_settings.read(self.file), self.program.name)
        has_several = len(ours) > len({event for event, _, _ in ours})
        return has_several or bool(sharing.why_shared(self.file))

    def _reload(self) -> None:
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

    def fault(self) -> str:
        return bridges.hook_script_fault()

    def unbridged(self) -> list[Process]:
        """A process of its own reads its hooks once, so only a record shows that it has ours."""
        hooked = {record["pid"] for record in presence.records(self.program.name) if presence.alive(record)}
        return [process for process in self.program.processes() if process.pid not in hooked]

    def unseen(self) -> list[Process]:
        return []

    def unfenceable(self, session: Session, repos: list[Path]) -> list[Process]:
        if not config.has_entries(self.program.config_file, self._trust_entries(hook_settings.read(self.file))):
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


def _as_toml(entries: dict[str, dict[str, Any]]) -> str:
    lines = []
    for key, entry in entries.items():
        lines.append(f"[hooks.state.{json.dumps(key, ensure_ascii=False)}]")
        lines += [f"{name} = {json.dumps(value)}" for name, value in entry.items()]
    return "\n".join(lines)
