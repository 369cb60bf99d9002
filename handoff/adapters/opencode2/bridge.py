"""Checking the bridge of OpenCode 2, whose plugin runs in a server that may have no UI."""

from __future__ import annotations

import json
from pathlib import Path

from handoff.adapters.opencode2.program import OpenCode2Program
from handoff.adapters.support import hook_settings
from handoff.adapters.support.opencode.bridge import SharedBridge
from handoff.system import processes
from handoff.system.processes import Process

_CONTENT = "OPENCODE_CONFIG_CONTENT"


class OpenCode2Bridge(SharedBridge):
    """The plugin through which OpenCode 2 reports its sessions and obeys a fence."""

    program: OpenCode2Program

    def unseen(self) -> list[Process]:
        """List the unbridged UIs, and the servers of a home that has no plugin.

        Where there is one, a server loads it before its first turn.
        """
        program = self.program
        found = [] if self.file.exists() else program.agents_among(processes.own())
        own = [each for each in found if program.home_of(each) == program.home_of(None)]
        return super().unseen() + (own if own and not program.is_other_major() else [])

    def load(self, cwd: Path, variables: dict[str, str]) -> None:
        text = self.program.environment.get(_CONTENT) or "{}"
        settings = hook_settings.parse(Path(_CONTENT), text)
        # Opening a folder would start the user's MCP servers.
        settings["plugins"] = [*settings.get("plugins", []), "-opencode.config.mcp"]
        with self.program.brief_server(variables | {"OPENCODE_DB": ":memory:", _CONTENT: json.dumps(settings)}, cwd):
            return

    def installed(self) -> bool:
        return super().installed() and self.ui_file.exists()
