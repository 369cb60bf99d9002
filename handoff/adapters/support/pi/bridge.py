"""Our extension in the agent's home."""

from __future__ import annotations

from pathlib import Path
from typing import ClassVar

from handoff.adapters.base import Bridge
from handoff.adapters.support import bridges
from handoff.adapters.support.pi.program import PiFamilyProgram


class ExtensionBridge(Bridge):
    program: PiFamilyProgram
    file_name: ClassVar[str]

    @property
    def file(self) -> Path:
        return self.program.home / "extensions" / self.file_name

    def install(self) -> bool:
        script = bridges.script(f"{self.program.name}/extension.js")
        return bridges.install_all(lambda: bridges.place_bridge(self.file, script))

    def uninstall(self) -> None:
        bridges.take_out(self.file, self.file.parent)

    def installed(self) -> bool:
        return self.file.exists()

    def fault(self) -> str:
        return bridges.hook_script_fault()
