"""The `codex` program, its daemon, and where it keeps things."""

from __future__ import annotations

import re
from collections.abc import Mapping
from contextlib import AbstractContextManager, suppress
from functools import cached_property
from pathlib import Path
from typing import Any

from handoff.adapters.base import bundles
from handoff.adapters.base.program import Program
from handoff.adapters.codex import INFO, config, hooks, hosts
from handoff.adapters.codex.daemon import OPENING, Daemon, connect
from handoff.adapters.support.query_process import converse
from handoff.core.errors import Failure
from handoff.system.process_table import table
from handoff.system.processes import Process

# Built in, and local or signed in to by the cloud's own means.
_WITHOUT_LOGIN = ("ollama", "lmstudio", "amazon-bedrock", "amazon-bedrock-runtime", "gcp")
_APPS = ("Codex", "ChatGPT")


class CodexProgram(Program):
    """Codex on this machine, with one of its home folders."""

    info = INFO
    home_variables = ("CODEX_HOME", "CODEX_SQLITE_HOME")
    starts_terminals = True
    without_keychain = 'Set cli_auth_credentials_store = "file" in its config.toml there, and run `codex login`.'

    def __init__(self, variables: Mapping[str, str]) -> None:
        super().__init__(variables)
        moved = self.environment.get("CODEX_HOME")
        self.home = Path(moved).resolve() if moved else self.user_home / ".codex"
        self.hooks_file = self.home / "hooks.json"
        self.config_file = self.home / "config.toml"

    @cached_property
    def database_folder(self) -> str:
        """Return the folder of Codex's databases."""
        return hooks.database_folder(str(self.home), self.environment)

    def signed_in(self, provider: str = "") -> bool:
        """Return whether Codex can use this provider, or else its default one.

        `codex login status` speaks only for OpenAI's own sign-in.
        """
        settings = config.read(self.config_file)
        provider = provider or settings.get("model_provider", "openai")
        own = settings.get("model_providers", {}).get(provider)
        if provider in _WITHOUT_LOGIN:
            return True
        if provider != "openai":
            if own is None or ("env_key" in own and not self._has_variable(own["env_key"])):
                return False
            if not own.get("requires_openai_auth"):
                return True
        return self.run(self.require(), "login", "status", check=False).returncode == 0

    def keychain_fix(self) -> str:
        uses_keychain = config.read(self.config_file).get("cli_auth_credentials_store") in ("keyring", "auto")
        return super().keychain_fix() if uses_keychain else ""

    def _has_variable(self, name: str) -> bool:
        """Return whether Codex has this variable, from its environment or from the .env in its home."""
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

    def _host_of(self, process: Process) -> str:
        return hosts.host_of(table(), process.pid)

    def bundle_patterns(self) -> list[str]:
        return [
            *bundles.in_extensions("openai.chatgpt-*/bin/*/codex"),
            *bundles.in_adapter("codex-acp", "@openai/codex-*/vendor/*/*/codex", self.environment),
            *(f"{top}Applications/{app}.app/Contents/Resources/codex" for top in ("", "/") for app in _APPS),
            "/usr/lib/chatgpt/resources/codex",
            "Library/Application Support/com.conductor.app/bin/codex",
        ]

    def daemon(self) -> AbstractContextManager[Daemon | None]:
        """Give a connection to the daemon for the length of a block, or None if none runs."""
        return connect(self.home)

    def status(self, id: str) -> dict[str, Any]:
        """Return the daemon's status of a thread, or nothing unless a daemon has it loaded."""
        with self.daemon() as daemon:
            status = daemon.call("thread/read", threadId=id).get("thread", {}).get("status", {}) if daemon else {}
            if status.get("type") in ("active", "idle", "systemError"):
                return dict(status)
        return {}

    def _call_without_daemon(self, method: str, id: str) -> None:
        """Call a method through a server of its own. As with the daemon, a refusal or no reply is ignored."""
        with converse(self, ["app-server"], Path("/"), {}) as server, suppress(Failure):
            for message in (*OPENING, {"id": 1, "method": method, "params": {"threadId": id}}):
                server.send(message)
            server.receive(lambda message: message.get("id") == 1)

    def call(self, method: str, id: str) -> None:
        """Call a method on a thread, through the daemon or else through a server of its own."""
        with self.daemon() as daemon:
            if daemon:
                daemon.call(method, threadId=id)
            else:
                self._call_without_daemon(method, id)
