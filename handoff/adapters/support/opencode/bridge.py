"""Our plugin in opencode's configuration."""

from __future__ import annotations

from handoff.adapters import presence
from handoff.adapters.base import Bridge
from handoff.adapters.support import bridges
from handoff.adapters.support.opencode.program import SharedProgram
from handoff.system.processes import Process


class SharedBridge(Bridge):
    program: SharedProgram

    def install(self) -> bool:
        return bridges.place(self.program.config / "plugins/handoff.js", bridges.script("opencode/plugin.js"))

    def uninstall(self) -> None:
        bridges.take_out(self.program.config / "plugins/handoff.js", self.program.config / "plugins")

    def installed(self) -> bool:
        return (self.program.config / "plugins/handoff.js").exists()

    def fault(self) -> str:
        return bridges.script_fault(self.program.config / "plugins/handoff.js")

    def unbridged(self) -> list[Process]:
        """A process that has either major's bridge is not this adapter's worry."""
        found = [process for process in self.program.processes() if not self._bridged(process)]
        return found if found and self.program.path() else []

    def _bridged(self, process: Process) -> bool:
        return any(presence.bridge_of(name, process.pid) for name in ("opencode", "opencode2"))
