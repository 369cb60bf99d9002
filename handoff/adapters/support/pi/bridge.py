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
    def _path(self) -> Path:
        return self.program.home / "extensions" / self.file_name

    def install(self) -> bool:
        return bridges.place(self._path, bridges.script(f"{self.program.name}/extension.js"))

    def uninstall(self) -> None:
        bridges.take_out(self._path, self._path.parent)

    def installed(self) -> bool:
        return self._path.exists()

    def fault(self) -> str:
        return bridges.script_fault(self._path)
