"""A bridge that is one JavaScript file, which the agent loads as it starts."""

from __future__ import annotations

from abc import abstractmethod
from pathlib import Path
from typing import ClassVar

from handoff.adapters.base import presence
from handoff.adapters.base.bridge import Bridge, Launch
from handoff.adapters.support import bridges, fence_trial
from handoff.system import dirs

_EARLIER_BUILD = b'const SETUP = {"board"'


class ScriptBridge(Bridge):
    """Installs such a file, and checks it by starting the agent against a throwaway fence."""

    # Its source, below agents/.
    entry: ClassVar[str]

    def install(self) -> bool:
        return bridges.install_all(self._install_script)

    def _install_script(self) -> bool:
        return bridges.place_bridge(self.file, bridges.script(self.entry))

    def uninstall(self) -> None:
        bridges.take_out(self.file, self.file.parent)

    def installed(self) -> bool:
        return self.file.exists()

    @abstractmethod
    def load(self, cwd: Path, variables: dict[str, str]) -> None:
        """Have the agent load what a session in this folder would, open no session, and end."""

    def fault(self, cwd: Path, launch: Launch) -> str:
        if _EARLIER_BUILD in self.file.read_bytes():
            # It takes part in no trial, and a session may have been away since before the upgrade.
            self.install()
        if fence_trial.script_refuses(self.program, lambda variables: self.load(cwd, variables)):
            return ""
        return f"it does not load {dirs.short(self.file)}, which is switched off or damaged"

    def was_loaded_by(self, session: str, cwd: Path) -> bool:
        launch = self.launch_of(None)
        if launch.variables or not self.installed() or self.file.read_bytes() != bridges.script(self.entry).encode():
            return False
        sources = [Path(self.program.path() or self.file), *self.sources(cwd, launch)]
        # A sync keeps a file's time of modification, but cannot keep this one.
        changed = max(path.stat().st_ctime for path in sources if path.exists())
        records = presence.records(self.program.name, [session])
        return any(record.get("loaded", 0) > changed and not record.get("viewer") for record in records)
