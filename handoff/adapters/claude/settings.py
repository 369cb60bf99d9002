"""A Claude Code session's model, mode, rules and trust."""

from __future__ import annotations

import json
import math
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import reduce
from pathlib import Path
from typing import Any

from handoff.adapters import presence
from handoff.adapters.base import Settings
from handoff.adapters.claude import layers
from handoff.adapters.claude.history import ClaudeHistory, project_key
from handoff.adapters.claude.program import ClaudeProgram
from handoff.adapters.support import hook_settings
from handoff.adapters.support.documents import read_json
from handoff.adapters.support.folders import checkout_of, main_checkout_of
from handoff.adapters.support.rows import rows_backwards
from handoff.core import secrets
from handoff.core.overlay import MCP_SERVER, Item, merged
from handoff.core.session import Profile, Session
from handoff.system import dirs, files, processes, retry

_BYPASSING = {"bypassPermissions", "--permission-mode=bypassPermissions", "--dangerously-skip-permissions"}


class ClaudeSettings(Settings):
    carried = (".claude/settings.local.json",)
    memory_index = "MEMORY.md"

    def __init__(self, program: ClaudeProgram, history: ClaudeHistory) -> None:
        self.program, self.history = program, history

    def spellings(self, path: str) -> list[str]:
        """In a rule, one slash starts at the settings file and two at the root."""
        return [path, f"/{path}"]

    def config_files(self, cwd: Path) -> list[Path]:
        return [*self.program.settings_files(cwd), cwd / ".mcp.json", self.program.state_file]

    def items(self, session: Session, roots: list[Path]) -> Iterator[Item]:
        from handoff.adapters.claude import items

        return items.of(self.program, session, roots)

    def installed(self) -> list[str]:
        return [f"{MCP_SERVER}:{name}" for name in read_json(self.program.state_file).get("mcpServers", {})]

    def memory(self, cwd: Path) -> Path | None:
        if named := read_json(self.program.settings_file).get("autoMemoryDirectory"):
            return Path(os.path.expanduser(named))
        return self.program.home / "projects" / project_key(main_checkout_of(cwd)) / "memory"

    def profile(self, session: Session, roots: list[Path]) -> Profile:
        cwd, found = Path(session.cwd), layers.layers(self.program, session)
        rules: dict[str, list[str]] = {"allow": [], "ask": [], "deny": []}
        for effect, rule, layer in layers.rules(found):
            rules[effect] += [] if secrets.in_command(rule) else layers.anchored(rule, layer, roots)
        settings = reduce(merged, (layer.settings for layer in found), dict[str, Any]())
        answers = rows_backwards(self.history.require_transcript(session.id), containing='"assistant"')
        models = (row["message"].get("model") for row in answers if row.get("type") == "assistant")
        answered_by = next((model for model in models if model != "<synthetic>"), "")

        mode = self._mode(session)
        if not answered_by and not presence.records(self.program.name, [session.id]):
            # It has never run, so it gets what a session that began here would.
            answered_by = self.program.environment.get("ANTHROPIC_MODEL") or settings.get("model", "")
            mode = self._first_mode(found)
        return Profile(
            version=self.program.version(),
            model=presence.latest(self.program.name, session.id, "model") or answered_by,
            variant=presence.latest(self.program.name, session.id, "effort") or settings.get("effortLevel", ""),
            permissions=mode,
            trusted=self._trusted(cwd),
            options={"rules": json.dumps(rules), "sandbox": json.dumps(settings.get("sandbox", {}))},
        )

    def _first_mode(self, found: list[layers.Layer]) -> str:
        """A repo cannot turn the prompts off, and the user only by having passed the warning."""
        named = [(layer, mode) for layer in found if (mode := layer.settings.get("permissions", {}).get("defaultMode"))]
        layer, mode = named[-1] if named else (None, "")
        own = {dirs.short(path) for path in (self.program.settings_file, *self.program.managed_files())}
        warned = any(each.settings.get("skipDangerousModePermissionPrompt") for each in found if each.source in own)
        if layer and mode in ("bypassPermissions", "auto") and not (layer.source in own and (warned or mode == "auto")):
            return "default"
        return str(mode)

    def _mode(self, session: Session) -> str:
        """The transcript lags behind Shift-Tab, so ask the hooks of the last process that had the session."""
        records = [
            r for r in presence.records(self.program.name, [session.id]) if session.state.pid in (None, r["pid"])
        ]
        if records and records[-1].get("permissions"):
            return str(records[-1]["permissions"])
        mode = self.history.last_value(session.id, "permissionMode") or "default"
        # A process that resumes a session does not inherit this mode.
        process = processes.find(session.state.pid) if session.state.pid else None
        bypassing = process and _BYPASSING.intersection(process.options())
        return "default" if mode == "bypassPermissions" and (process or records) and not bypassing else mode

    def will_ask(self, profile: Profile) -> str:
        return profile.permissions if profile.permissions in ("default", "manual", "acceptEdits", "plan") else ""

    def _trusted(self, cwd: Path) -> bool:
        """Trust comes from the folder, those above it in its repo, or the main checkout of a linked worktree."""
        projects = read_json(self.program.state_file).get("projects", {})
        folders = [folder for folder in (cwd, *cwd.parents) if folder.is_relative_to(checkout_of(cwd))]
        return any(projects.get(str(f), {}).get("hasTrustDialogAccepted") for f in (*folders, main_checkout_of(cwd)))

    def set_trust(self, cwd: Path) -> None:
        with self._state_lock():
            state = hook_settings.read(self.program.state_file)
            state.setdefault("projects", {}).setdefault(str(cwd), {})["hasTrustDialogAccepted"] = True
            files.write(self.program.state_file.resolve(), json.dumps(state, indent=2))

    @contextmanager
    def _state_lock(self) -> Iterator[None]:
        """The lock that Claude Code takes itself: a folder, stale after ten seconds."""
        lock = Path(f"{self.program.state_file}.lock")

        def take() -> bool:
            with suppress(FileNotFoundError):
                if time.time() - lock.stat().st_mtime > 10:
                    lock.rmdir()
            with suppress(FileExistsError):
                lock.mkdir()
                return True
            return False

        retry.until(take, math.inf, 0.02)
        try:
            yield
        finally:
            lock.rmdir()
