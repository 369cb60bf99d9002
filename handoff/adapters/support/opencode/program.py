"""The `opencode` program, which may be of either major version."""

from __future__ import annotations

import re
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import ClassVar

from handoff.adapters.base import hosts
from handoff.adapters.base.program import Program
from handoff.core.errors import Failure
from handoff.system.process_table import table
from handoff.system.processes import Process

_NO_SESSIONS = re.compile(
    "agent|api|attach|auth|completion|db|debug|export|import|mcp|models|plug|plugin|providers|service|session|stats"
    "|uninstall|update|upgrade|--version|--help"
)
_ELECTRONS_NODE = "--utility-sub-type=node.mojom.NodeService"


class SharedProgram(Program):
    """What the programs of both opencodes have in common, including their name."""

    major: ClassVar[int]
    home_variables = ("XDG_CONFIG_HOME", "XDG_DATA_HOME", "OPENCODE_DB")
    starts_terminals = True
    # The command that adds an MCP server for every folder.
    adds_server: ClassVar[tuple[str, ...]] = ("opencode", "mcp", "add")

    def __init__(self, variables: Mapping[str, str], hosted: Path | None = None) -> None:
        """Find opencode's folders.

        A handoff's session on the workstation has a database of its own, in the `hosted` folder.
        """
        super().__init__({**variables, "OPENCODE_DB": str(hosted / "opencode.db")} if hosted else variables)
        self.config = Path(self.environment.get("XDG_CONFIG_HOME") or self.user_home / ".config", "opencode")
        self.data = Path(self.environment.get("XDG_DATA_HOME") or self.user_home / ".local/share", "opencode")
        self.database = self.data / (self.environment.get("OPENCODE_DB") or "opencode.db")

    def _programs(self) -> dict[int, str]:
        """Return the path of each major version that is installed. A release before 1.0 counts as 1.x."""
        on_path = [shutil.which(name, path=self.environment.get("PATH")) for name in ("opencode2", "opencode")]
        found = [*on_path, self.hosts_copy] if any(on_path) or self.hosts_copy else [self.any_bundle]
        return {min(int(self.version_of(path).partition(".")[0]), 2) or 1: path for path in found if path}

    def is_other_major(self) -> bool:
        """Return whether the only `opencode` on the PATH is of the other major version."""
        programs = self._programs()
        return bool(programs) and self.major not in programs

    def changed_home(self) -> dict[str, str]:
        """Return the changed variables, less the database, which the command that resumes a session names."""
        return {name: value for name, value in super().changed_home().items() if name != "OPENCODE_DB"}

    def path(self) -> str | None:
        return self._programs().get(self.major)

    def require(self, machine: str = "this machine") -> str:
        programs = self._programs()
        if programs and self.major not in programs:
            other = self.version_of(next(iter(programs.values())))
            message = (
                f"The session is from {self.label} and {machine} has opencode {other}. Their histories do not cross."
            )
            raise Failure("version_mismatch", message, f"Install opencode {self.major}.x on {machine}.")
        return super().require(machine)

    def runs_sessions(self, process: Process) -> bool:
        named = Path(process.argv[0]).name in ("opencode", "opencode2", "opencode.exe", ".opencode", "opencode-cli")
        return named and not _NO_SESSIONS.fullmatch(next((word for word in process.argv[1:] if word != "--pure"), ""))

    def is_shared(self, process: Process) -> bool:
        return "opencode" in Path(process.argv[0]).name and "--service" in process.argv

    def _host_of(self, process: Process) -> str:
        """Return the host of a server. agents/opencode/loaded.js tells the same from inside."""
        if "opencode" in process.argv[0].lower() and _ELECTRONS_NODE in process.argv:
            return hosts.OPENCODE_DESKTOP
        command = next((word for word in process.options() if word in ("serve", "web", "acp", "run")), "run")
        # A terminal UI of OpenCode 2 has one of these servers.
        if command == "run" or {"--service", "--stdio"}.intersection(process.argv):
            return ""
        return hosts.acp_client(table(), process.pid, is_adapter=True) if command == "acp" else hosts.SERVER

    def started_from(self, process: Process) -> str:
        """Return the server's program. The desktop app has none: its server is a script inside the app."""
        return "" if _ELECTRONS_NODE in process.argv else super().started_from(process)

    def bundle_patterns(self) -> list[str]:
        return [f"{top}Applications/OpenCode.app/Contents/MacOS/opencode-cli" for top in ("", "/")]

    def command(self) -> str:
        path = self.path() or self.word
        return Path(path).name if shutil.which(Path(path).name, path=self.environment.get("PATH")) == path else path

    def guard_variables(self) -> dict[str, str]:
        return super().guard_variables() | {"HANDOFF_PLUGINS": str(self.config / "plugins")}

    def without_proxy(self) -> dict[str, str]:
        """Return the variables with which a client reaches our own server directly."""
        return {name: f"{self.environment.get(name, '')},127.0.0.1" for name in ("NO_PROXY", "no_proxy")}
