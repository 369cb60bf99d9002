"""Reading a Claude Code session's model, mode and rules, and reading and setting its trust in folders."""

from __future__ import annotations

import json
import math
import os
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from handoff.adapters.base import presence
from handoff.adapters.base.answer_cache import Recent
from handoff.adapters.base.folders import checkout_of, main_checkout_of
from handoff.adapters.base.settings import MODE, RULES, Flag, Settings, rule_terms
from handoff.adapters.claude import (
    added_folders,
    effective_settings,
    folder_trust,
    items,
    permission_mode,
    resume_flags,
)
from handoff.adapters.claude.history import ClaudeHistory, project_key
from handoff.adapters.claude.program import ClaudeProgram
from handoff.adapters.support import hook_settings, host_tools, launch_options
from handoff.adapters.support.added_folders import may_be_set
from handoff.adapters.support.documents import read_json
from handoff.adapters.support.items import fingerprint
from handoff.adapters.support.json_lines import rows_backwards, text_of
from handoff.core import secrets
from handoff.core.overlay import MCP_SERVER, Item
from handoff.core.session import TERMINAL, Profile, Session
from handoff.system import dirs, files, retry

# How the names begin of the servers that a plugin or the user's account brings.
_OWN_SERVERS = ("plugin_", "claude_ai_")
_EFFORT_CHOSEN = re.compile(
    r"<local-command-stdout>Set (?:effort level to|model to .* with) \W*(low|medium|high|xhigh|max)\b"
)


class ClaudeSettings(Settings):
    """What a Claude Code session must keep when it moves."""

    carried = (".claude/settings.local.json",)
    memory_index = "MEMORY.md"

    def __init__(self, program: ClaudeProgram, history: ClaudeHistory) -> None:
        self.program = program
        self.history = history
        self._known = Recent()

    def forget(self) -> None:
        self._known.forget()

    def _set_up(self, session: Session) -> effective_settings.SetUp:
        return effective_settings.read(self.program, self._as_run(session), self._known)

    def _as_run(self, session: Session) -> Session:
        """Return the session under the id that it last ran with. A copy of a transcript still has that in its rows."""
        if (
            session.state.live
            or launch_options.last_record(session.agent, session.id)
            or not self.history.transcript(session.id)
        ):
            return session
        return replace(session, id=self.history.last_value(session.id, "sessionId") or session.id)

    def hook_variables(self, session: Session) -> dict[str, str]:
        return self._set_up(session).answers.variables

    def spellings(self, path: str) -> list[str]:
        """List both forms of the path. In a rule, one slash starts at the settings file and two at the root."""
        return [path, f"/{path}"]

    def config_files(self, cwd: Path) -> list[Path]:
        return [*self.program.settings_files(cwd), cwd / ".mcp.json", self.program.state_file]

    def items(self, session: Session, roots: list[Path]) -> Iterator[Item]:
        yield from items.collect(self.program, self._set_up(session), Path(session.cwd))
        yield from added_folders.as_items(self._added(session), Path(session.cwd), roots)
        if session.host != TERMINAL:
            yield from self._items_of_host(session)

    def _items_of_host(self, session: Session) -> Iterator[Item]:
        """Yield what differs in an editor or app: the questions that it has never asked, and its own tools."""
        set_up = self._set_up(session)
        cwd = Path(session.cwd)
        if not self._trusted(cwd):
            yield from folder_trust.limit(set_up, cwd, self._mode(session) == permission_mode.BYPASS)
        state = read_json(self.program.state_file)
        tables = [state, *effective_settings.project_state(state, cwd), set_up.answers.effective]
        declined = {name for table in tables for name in table.get("disabledMcpjsonServers", [])}
        servers = folder_trust.project_servers(set_up, cwd)
        if connected := [name for name in servers if name not in declined]:
            yield Item("answer", "project-servers", dirs.short(cwd), settings={"enabledMcpjsonServers": connected})
        rows = rows_backwards(self.history.require_transcript(session.id), containing=host_tools.MARK)
        configured = [*servers, *(name for table in tables for name in table.get("mcpServers", {}))]
        # A night's rows are a terminal's, and name the workstation's servers.
        named = host_tools.servers_in((row for row in rows if row.get("entrypoint") != "cli"), configured)
        yield from host_tools.items(session.host, (name for name in named if not name.startswith(_OWN_SERVERS)))

    def _mode(self, session: Session) -> str:
        return permission_mode.current(self._as_run(session), self.history.last_value(session.id, "permissionMode"))

    def added_folders(self, session: Session) -> list[Path]:
        return list(self._added(session))

    def _added(self, session: Session) -> dict[Path, bool]:
        flags = effective_settings.flags_of(self._as_run(session))
        paths = [*self.program.settings_files(Path(session.cwd)), *self.program.managed_files()]
        in_settings = []
        if may_be_set(added_folders.SETTING, paths) or {"--settings", "--managed-settings"} & dict(flags).keys():
            in_settings = self._set_up(session).answers.effective.get("permissions", {}).get(added_folders.SETTING, [])
        return added_folders.find(session, flags, in_settings, self.history.transcript(session.id))

    def installed(self) -> list[str]:
        return [f"{MCP_SERVER}:{name}" for name in read_json(self.program.state_file).get("mcpServers", {})]

    def plugin_folders(self, name: str) -> list[Path]:
        installed = items.installed_plugins(self.program)
        return [folder for key in installed if name == f"plugin:{key.partition('@')[0]}" for folder in installed[key]]

    def memory(self, cwd: Path) -> Path | None:
        if named := read_json(self.program.settings_file).get("autoMemoryDirectory"):
            return Path(os.path.expanduser(named))
        return self.program.home / "projects" / project_key(main_checkout_of(cwd)) / "memory"

    def profile(self, session: Session, roots: list[Path]) -> Profile:
        set_up = self._set_up(session)
        settings = set_up.answers.effective
        rules: dict[str, list[str]] = {"allow": [], "ask": [], "deny": []}
        allowed = []
        for effect, rule, layer in set_up.rules():
            if not secrets.in_command(rule):
                rules[effect] += effective_settings.anchored(rule, layer, roots)
                if effect == "allow":
                    allowed.append(fingerprint(rule))
        answers = rows_backwards(self.history.require_transcript(session.id), containing='"assistant"')
        models = (row["message"].get("model") for row in answers if row.get("type") == "assistant")
        answered_by = next((model for model in models if model != "<synthetic>"), "")

        permissions = self._mode(session)
        is_hosted = session.host != TERMINAL
        if is_hosted and not self._trusted(Path(session.cwd)):
            # If these allow anything more, the session leaves only once the user has agreed: see folder_trust.py.
            allowed += map(fingerprint, folder_trust.ignored_rules(set_up))
        if not answered_by and not presence.records(self.program.name, [session.id]):
            # It has never run, so it gets what a session that began here would.
            answered_by = self.program.environment.get("ANTHROPIC_MODEL") or settings.get("model", "")
            permissions = permission_mode.for_new_session(set_up)
        return Profile(
            version=self.program.version(),
            model=presence.latest(self.program.name, session.id, "model") or answered_by,
            variant=self._effort(session.id) or settings.get("effortLevel", ""),
            permissions=permissions,
            trusted=is_hosted or self._trusted(Path(session.cwd)),
            options={
                "rules": json.dumps(rules),
                "sandbox": json.dumps(settings.get("sandbox", {})),
                # The allow rules as they are written, to tell them from those that only the workstation has.
                "allowed": " ".join(sorted(set(allowed))),
            },
        )

    def _effort(self, id: str) -> str:
        """Return the session's effort level.

        No hook hears of /effort, so what it printed since the last answer counts first.
        """
        for row in rows_backwards(self.history.require_transcript(id), containing='"message"'):
            if row.get("type") == "assistant":
                break
            if chosen := _EFFORT_CHOSEN.match(text_of(row.get("message", {}).get("content"))):
                return chosen[1]
        return str(presence.latest(self.program.name, id, "effort") or "")

    def restrictions(self, profile: Profile) -> dict[str, list[str]]:
        rules = json.loads(profile.options["rules"])
        terms = [term for effect in rules for rule in rules[effect] for term in rule_terms(effect, rule)]
        return {MODE: permission_mode.restrictions(profile.permissions), RULES: terms}

    def confine(self, session: Session) -> list[str]:
        """Return the flag for a mode that asks. A resumed session is otherwise in the one that a new one would be."""
        mode = self.history.last_value(session.id, "permissionMode")
        if mode == "acceptEdits":
            usual = permission_mode.for_new_session(self._set_up(session))
            return [] if usual in (mode, *permission_mode.ASKING) else ["--permission-mode", mode]
        return ["--permission-mode", mode] if mode in permission_mode.ASKING else []

    def resume_flags(self, session: Session, profile: Profile) -> list[Flag]:
        words = launch_options.options(self._as_run(session)) or []
        flags = resume_flags.of(words, profile.permissions, permission_mode.for_new_session(self._set_up(session)))
        return [flag for flag in flags if session.host == TERMINAL or flag.name not in resume_flags.A_HOSTS_OWN]

    def will_ask(self, profile: Profile) -> str:
        return profile.permissions if profile.permissions in ("default", "manual", "acceptEdits", "plan") else ""

    def _trusted(self, cwd: Path) -> bool:
        """Return whether the user trusts the folder.

        Trust comes from the folder, those above it in its repo, or the main checkout of a linked worktree.
        """
        projects = read_json(self.program.state_file).get("projects", {})
        # A folder that is in no repo has the trust of any folder above it.
        top = checkout_of(cwd) if (checkout_of(cwd) / ".git").exists() else Path("/")
        folders = [folder for folder in (cwd, *cwd.parents) if folder.is_relative_to(top)]
        return any(projects.get(str(f), {}).get("hasTrustDialogAccepted") for f in (*folders, main_checkout_of(cwd)))

    def set_trust(self, *folders: Path) -> None:
        """Give the answers that Claude Code would otherwise wait for in these folders, unless it has them."""
        # What the user has let a CLAUDE.md import is in the overlay, so this machine's namesakes need not load.
        answers = {"hasTrustDialogAccepted": True, "hasClaudeMdExternalIncludesWarningShown": True}
        with self._state_lock():
            state = hook_settings.read(self.program.state_file)
            projects = [state.setdefault("projects", {}).setdefault(str(folder), {}) for folder in folders]
            if not all(answers.items() <= project.items() for project in projects):
                for project in projects:
                    project.update(answers)
                files.write(self.program.state_file.resolve(), json.dumps(state, indent=2))

    def add_answers(self, answers: dict[str, dict[str, Any]]) -> None:
        """Record these answers for each folder, less those that the user has given there already."""
        with self._state_lock():
            state = hook_settings.read(self.program.state_file)
            projects = state.setdefault("projects", {})
            for folder, given in answers.items():
                projects[folder] = given | projects.get(folder, {})
            files.write(self.program.state_file.resolve(), json.dumps(state, indent=2))

    def drop_answers(self, folders: list[str]) -> None:
        """Remove all that is recorded for these folders."""
        with self._state_lock():
            state = hook_settings.read(self.program.state_file)
            for folder in folders:
                state.get("projects", {}).pop(folder, None)
            files.write(self.program.state_file.resolve(), json.dumps(state, indent=2))

    @contextmanager
    def _state_lock(self) -> Iterator[None]:
        """Hold the lock that Claude Code takes on its state file: a folder, stale after ten seconds."""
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
            with suppress(FileNotFoundError):
                lock.rmdir()
