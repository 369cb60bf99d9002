"""Our plugin in OpenCode 2."""

from __future__ import annotations

from pathlib import Path

from handoff.adapters.opencode2.program import OpenCode2Program
from handoff.adapters.support import bridges
from handoff.adapters.support.opencode.bridge import SharedBridge


class OpenCode2Bridge(SharedBridge):
    program: OpenCode2Program

    def install(self) -> bool:
        path = self.program.config / "plugins/handoff-tui/tui.js"
        return bridges.install_all(self._install_script, lambda: bridges.place(path, bridges.script("opencode/tui.js")))

    def installed(self) -> bool:
        return super().installed() and (self.program.config / "plugins/handoff-tui/tui.js").exists()

    def uninstall(self) -> None:
        bridges.take_out(
            self.program.config / "plugins/handoff-tui/tui.js", self.program.config / "plugins/handoff-tui"
        )
        super().uninstall()

    def load(self, cwd: Path, variables: dict[str, str]) -> None:
        with self.program.brief_server(variables | {"OPENCODE_DB": ":memory:"}, cwd):
            return
