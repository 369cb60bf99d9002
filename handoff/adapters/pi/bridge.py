"""Our extension in Pi's home."""

from __future__ import annotations

from handoff.adapters.base import Bridge
from handoff.adapters.pi.program import PiProgram
from handoff.adapters.support import bridges


class PiBridge(Bridge):
    program: PiProgram

    reload_advice = "Type /reload in each running Pi."

    def install(self) -> bool:
        return bridges.place(self.program.home / "extensions/handoff.js", bridges.script("pi/extension.js"))

    def uninstall(self) -> None:
        bridges.take_out(self.program.home / "extensions/handoff.js", self.program.home / "extensions")

    def installed(self) -> bool:
        return (self.program.home / "extensions/handoff.js").exists()

    def fault(self) -> str:
        return bridges.script_fault(self.program.home / "extensions/handoff.js")
