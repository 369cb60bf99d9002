"""Reading a Codex thread's model, sandbox, approvals and trust."""

from __future__ import annotations

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from handoff.adapters.base import hosts
from handoff.adapters.base.answer_cache import Recent
from handoff.adapters.base.folders import checkout_of, main_checkout_of, project_files
from handoff.adapters.base.settings import Flag, Settings
from handoff.adapters.codex import added_folders, config, confinement, effective_settings, hooks, items, resume_flags
from handoff.adapters.codex.history import CodexHistory
from handoff.adapters.codex.program import CodexProgram
from handoff.adapters.support import host_tools, launch_options
from handoff.adapters.support.added_folders import may_be_set
from handoff.adapters.support.items import added_folder
from handoff.adapters.support.json_lines import rows_backwards
from handoff.core.overlay import MCP_SERVER, Item
from handoff.core.session import TERMINAL, Profile, Session
from handoff.system import processes

# The server of the apps that are connected to the user's account.
_ACCOUNTS_SERVER = "codex_apps"


def _trust_folders(cwd: Path) -> list[str]:
    """List the folders whose trust counts in this one, the nearest first."""
    return [str(cwd), str(checkout_of(cwd)), str(main_checkout_of(cwd))]


class CodexSettings(Settings):
    """What a Codex thread must keep when it moves."""

    def __init__(self, program: CodexProgram, history: CodexHistory) -> None:
        self.program = program
        self.history = history
        self._known = Recent()

    def forget(self) -> None:
        self._known.forget()

    def _set_up(self, session: Session) -> effective_settings.SetUp:
        words = self._words(session)
        if self._is_trusted_by_host(session):
            words += ["-c", f'projects={{{json.dumps(session.cwd, ensure_ascii=False)}={{trust_level="trusted"}}}}']
        return effective_settings.read(self.program, Path(session.cwd), words, self._known)

    def config_files(self, cwd: Path) -> list[Path]:
        return [self.program.config_file, cwd / ".codex/config.toml"]

    def items(self, session: Session, roots: list[Path]) -> Iterator[Item]:
        set_up = self._set_up(session)
        yield from items.collect(self.program, set_up, Path(session.cwd))
        yield from (added_folder(folder, roots) for folder in self.added_folders(session))
        if session.host != TERMINAL:
            rows = rows_backwards(self.history.require_transcript(session.id), containing=host_tools.MARK)
            servers = host_tools.servers_in(rows, [*set_up.settings.get("mcp_servers", {}), _ACCOUNTS_SERVER])
            own = {tool["name"] for tool in self.history.meta(session.id).get("dynamic_tools") or []}
            yield from host_tools.items(session.host, servers | own)

    def added_folders(self, session: Session) -> list[Path]:
        words = self._words(session)
        paths = [*self.program.home.glob("*config.toml"), *project_files(Path(session.cwd), ".codex/config.toml")]
        is_set = may_be_set(added_folders.SETTING, paths) or added_folders.SETTING in " ".join(words)
        settings = self._set_up(session).settings if is_set else {}
        return added_folders.find(session, self.history.context(session.id), settings, words)

    def _words(self, session: Session) -> list[str]:
        """Return the flags of the thread's process. If that is the daemon, or there is none, those that hooks saw."""
        process = processes.find(session.state.pid) if session.state.pid else None
        if process and (self.program.host_of(process) or not self.program.is_shared(process)):
            return process.options()
        if launch := launch_options.last_record(session.agent, session.id, "launch").get("launch"):
            return list(launch["options"])
        return hooks.options_of(process.pid, session.cwd) if process else []

    def installed(self) -> list[str]:
        return [f"{MCP_SERVER}:{name}" for name in config.read(self.program.config_file).get("mcp_servers", {})]

    def profile(self, session: Session, roots: list[Path]) -> Profile:
        context = self.history.context(session.id) or self._first_context(session)
        sandbox = context.get("sandbox_policy", {"type": "read-only"})
        policy = context.get("approval_policy")
        trusted = "folder" if self._is_trusted_by_host(session) else self._trusted(Path(session.cwd))
        return Profile(
            version=self.program.version(),
            provider=self.history.meta(session.id).get("model_provider", ""),
            model=context.get("model", ""),
            variant=context.get("effort") or "",
            mode=sandbox["type"] if sandbox["type"] in ("workspace-write", "danger-full-access") else "read-only",
            permissions=policy if isinstance(policy, str) else "on-request",
            trusted=bool(trusted),
            options={
                "trusted": trusted,
                "sandbox": json.dumps(sandbox),
                "reviewer": context.get("approvals_reviewer") or "user",
            },
        )

    def _first_context(self, session: Session) -> dict[str, Any]:
        """Return the settings that the first turn of a new thread in this folder would get."""
        trusted = self._trusted(Path(session.cwd))
        settings = self._set_up(session).settings
        sandbox = {"type": settings.get("sandbox_mode", "workspace-write" if trusted else "read-only")}
        named = {key: settings[key] for key in ("model", "approval_policy", "approvals_reviewer") if key in settings}
        return named | {
            "effort": settings.get("model_reasoning_effort"),
            "sandbox_policy": settings.get("sandbox_workspace_write", {}) | sandbox,
        }

    def _is_trusted_by_host(self, session: Session) -> bool:
        """Return whether the thread runs under its folder's settings although the user was never asked.

        The ACP adapter trusts the folder for each thread, unless the user has decided on it, and stores nothing.
        """
        if session.host not in hosts.OVER_ACP:
            return False
        projects = config.read(self.program.config_file).get("projects", {})
        return not any("trust_level" in projects.get(folder, {}) for folder in _trust_folders(Path(session.cwd)))

    def _trusted(self, cwd: Path) -> str:
        """Return what the user trusts: the `repo`, only the `folder`, or nothing."""
        projects = config.read(self.program.config_file).get("projects", {})
        folders = _trust_folders(cwd)
        named = [folder for folder in folders if folder in projects]
        trusted = [folder for folder in named if projects[folder].get("trust_level") == "trusted"]
        if not named or named[0] not in trusted:
            return ""
        return "repo" if set(trusted).intersection(folders[1:]) else "folder"

    def confine(self, session: Session) -> list[str]:
        if changed := confinement.changes(self.history.context(session.id), self._first_context(session)):
            self.history.append_settings(session.id, Path(session.cwd), changed)
        sandbox = self.history.context(session.id).get("sandbox_policy", {}).get("type")
        return ["-s", sandbox] if sandbox == "workspace-write" else []

    def resume_flags(self, session: Session, profile: Profile) -> list[Flag]:
        words = self._words(session)
        if "app-server" not in words or session.host != TERMINAL:
            return resume_flags.of(words, profile, is_certain=session.host == TERMINAL)
        # The daemon does not say which of the folder's UIs shows the thread.
        nearby = [each for each in self.program.processes() if each.cwd() == session.cwd]
        typed = {tuple(each.options()) for each in nearby if "app-server" not in each.options()}
        return resume_flags.of(list(next(iter(typed))) if len(typed) == 1 else words, profile, len(typed) == 1)

    def will_ask(self, profile: Profile) -> str:
        unattended = profile.permissions == "never" or profile.options["reviewer"] != "user"
        free = profile.mode == "danger-full-access" and profile.permissions != "untrusted"
        return "" if unattended or free else f"{profile.permissions} with the {profile.mode} sandbox"
