"""A Codex thread's model, sandbox, approvals and trust."""

from __future__ import annotations

import json
from collections.abc import Iterator
from pathlib import Path

from handoff.adapters.base import Settings
from handoff.adapters.codex import config
from handoff.adapters.codex.history import CodexHistory
from handoff.adapters.codex.program import CodexProgram
from handoff.adapters.support.folders import checkout_of, main_checkout_of
from handoff.core.overlay import MCP_SERVER, Item
from handoff.core.session import Profile, Session
from handoff.system import processes


class CodexSettings(Settings):
    def __init__(self, program: CodexProgram, history: CodexHistory) -> None:
        self.program, self.history = program, history

    def config_files(self, cwd: Path) -> list[Path]:
        return [self.program.config_file, cwd / ".codex/config.toml"]

    def items(self, session: Session, roots: list[Path]) -> Iterator[Item]:
        from handoff.adapters.codex import items

        return items.of(self.program, Path(session.cwd), self._words(session))

    def _words(self, session: Session) -> list[str]:
        """A Codex that is given settings on its command line runs the thread itself, with no daemon."""
        process = processes.find(session.state.pid) if session.state.pid else None
        return process.options() if process and not self.program.is_shared(process) else []

    def installed(self) -> list[str]:
        return [f"{MCP_SERVER}:{name}" for name in config.read(self.program.config_file).get("mcp_servers", {})]

    def profile(self, session: Session, roots: list[Path]) -> Profile:
        context, cwd = self.history.context(session.id), Path(session.cwd)
        sandbox = context.get("sandbox_policy", {"type": "read-only"})
        return Profile(
            version=self.program.version(),
            provider=self.history.meta(session.id).get("model_provider", ""),
            model=context.get("model", ""),
            variant=context.get("effort") or "",
            mode=sandbox["type"] if sandbox["type"] in ("workspace-write", "danger-full-access") else "read-only",
            permissions=policy if isinstance(policy := context.get("approval_policy"), str) else "on-request",
            trusted=bool(trusted := self._trusted(cwd)),
            options={
                "trusted": trusted,
                "sandbox": json.dumps(sandbox),
                "reviewer": context.get("approvals_reviewer") or "user",
            },
        )

    def _trusted(self, cwd: Path) -> str:
        """Which of them the user trusts: the `repo`, or only the `folder`."""
        projects = config.read(self.program.config_file).get("projects", {})
        folders = [str(cwd), str(checkout_of(cwd)), str(main_checkout_of(cwd))]
        named = [folder for folder in folders if folder in projects]
        trusted = [folder for folder in named if projects[folder].get("trust_level") == "trusted"]
        if not named or named[0] not in trusted:
            return ""
        return "repo" if set(trusted).intersection(folders[1:]) else "folder"

    def will_ask(self, profile: Profile) -> str:
        unattended = profile.permissions == "never" or profile.options["reviewer"] != "user"
        free = profile.mode == "danger-full-access" and profile.permissions != "untrusted"
        return "" if unattended or free else f"{profile.permissions} with the {profile.mode} sandbox"
