"""Our plugin in opencode's configuration."""

from __future__ import annotations

from pathlib import Path

from handoff.adapters import presence
from handoff.adapters.base import Bridge
from handoff.adapters.support import bridges
from handoff.adapters.support.opencode.program import SharedProgram
from handoff.system.processes import Process


class SharedBridge(Bridge):
    program: SharedProgram

    @property
    def file(self) -> Path:
        return self.program.config / "plugins/handoff.js"

    def install(self) -> bool:
        return bridges.install_all(self._install_plugin)

    def _install_plugin(self) -> bool:
        return bridges.place_bridge(self.file, bridges.script("opencode/plugin.js"))

    def uninstall(self) -> None:
        bridges.take_out(self.file, self.program.config / "plugins")

    def installed(self) -> bool:
        return self.file.exists()

    def fault(self) -> str:
        return bridges.hook_script_fault()

    def unbridged(self) -> list[Process]:
        """A process that has either major's bridge is not this adapter's worry."""
        found = [process for process in self.program.processes() if not self._bridged(process)]
        return found if found and self.program.path() else []

    def _bridged(self, process: Process) -> bool:
        return any(presence.bridge_of(name, process.pid) for name in ("opencode", "opencode2"))
