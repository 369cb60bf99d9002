"""The `codex` program, its daemon, and where it keeps things."""

from __future__ import annotations

import re
from collections.abc import Mapping
from contextlib import AbstractContextManager
from functools import cached_property
from pathlib import Path
from typing import Any

from handoff.adapters.base.program import Program
from handoff.adapters.codex import INFO, config, hooks
from handoff.adapters.codex.daemon import Daemon, call_once, connect
from handoff.system.processes import Process

# Built in, and local or signed in to by the cloud's own means.
_WITHOUT_LOGIN = ("ollama", "lmstudio", "amazon-bedrock", "amazon-bedrock-runtime", "gcp")


class CodexProgram(Program):
    info = INFO
    home_variables = ("CODEX_HOME", "CODEX_SQLITE_HOME")

    def __init__(self, variables: Mapping[str, str]) -> None:
        super().__init__(variables)
        moved = self.environment.get("CODEX_HOME")
        self.home = Path(moved).resolve() if moved else self.user_home / ".codex"
        self.hooks_file, self.config_file = self.home / "hooks.json", self.home / "config.toml"

    @cached_property
    def database_folder(self) -> str:
        return hooks.database_folder(str(self.home), self.environment)

    def signed_in(self, provider: str = "") -> bool:
        """`codex login status` speaks only for OpenAI's own sign-in."""
        settings = config.read(self.config_file)
        provider = provider or settings.get("model_provider", "openai")
        table = settings.get("model_providers", {}).get(provider)
        if provider in _WITHOUT_LOGIN:
            return True
        if provider != "openai":
            if table is None or ("env_key" in table and not self._has_variable(table["env_key"])):
                return False
            if not table.get("requires_openai_auth"):
                return True
        return self.run(self.require(), "login", "status", check=False).returncode == 0

    def _has_variable(self, name: str) -> bool:
        """Codex also reads a .env in its home."""
        saved = (self.home / ".env").read_text(errors="replace") if (self.home / ".env").is_file() else ""
        return bool(
            self.environment.get(name, "").strip() or re.search(rf"^(export +)?{re.escape(name)} *= *\S", saved, re.M)
        )

    def runs_sessions(self, process: Process) -> bool:
        return Path(process.argv[0]).name == "codex" and bool({"--no-daemon", "exec", "e"}.intersection(process.argv))

    def is_agent(self, process: Process) -> bool:
        return Path(process.argv[0]).name == "codex" or self.is_shared(process)

    def is_shared(self, process: Process) -> bool:
        return "codex" in Path(process.argv[0]).name and "app-server" in process.argv

    def daemon(self) -> AbstractContextManager[Daemon | None]:
        return connect(self.home)

    def status(self, id: str) -> dict[str, Any]:
        """The daemon's word on a thread that it has loaded."""
        with self.daemon() as daemon:
            status = daemon.call("thread/read", threadId=id).get("thread", {}).get("status", {}) if daemon else {}
            if status.get("type") in ("active", "idle", "systemError"):
                return dict(status)
        return {}

    def call(self, method: str, id: str) -> None:
        with self.daemon() as daemon:
            if daemon:
                daemon.call(method, threadId=id)
            else:
                call_once(self.require(), self.environment, method, threadId=id)
