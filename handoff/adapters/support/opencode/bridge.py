"""Installing and checking the bridge of both opencodes: one plugin for the server, and one for the terminal UI."""

from __future__ import annotations

from pathlib import Path

from handoff.adapters.base import hosts, presence
from handoff.adapters.base.bridge import Launch
from handoff.adapters.base.folders import project_files
from handoff.adapters.support import bridges
from handoff.adapters.support.opencode.program import SharedProgram
from handoff.adapters.support.script_bridge import ScriptBridge
from handoff.core.session import Session
from handoff.system import birth, processes
from handoff.system.processes import Process

_SETTINGS = ("opencode.json", "opencode.jsonc")


class SharedBridge(ScriptBridge):
    """What the bridges of opencode 1.x and OpenCode 2 have in common."""

    program: SharedProgram
    entry = "opencode/plugin.js"
    switches = ("OPENCODE_PURE", "OPENCODE_CONFIG", "OPENCODE_CONFIG_DIR", "OPENCODE_CONFIG_CONTENT")
    is_checked_by_runner = True

    @property
    def file(self) -> Path:
        return self.program.config / "plugins/handoff.js"

    def sources(self, cwd: Path, launch: Launch) -> list[Path]:
        folders = [self.program.config, Path("/etc/opencode"), *project_files(cwd, "", ".opencode")]
        if "OPENCODE_CONFIG_DIR" in launch.variables:
            folders.append(Path(launch.variables["OPENCODE_CONFIG_DIR"]))
        named = [cwd / value for name, value in launch.variables.items() if name == "OPENCODE_CONFIG"]
        return [self.file, *named, *(folder / name for folder in folders for name in _SETTINGS)]

    def install(self) -> bool:
        return bridges.install_all(self._install_script, self._install_ui_part)

    @property
    def ui_file(self) -> Path:
        """Return the file of the part that runs in the terminal UI."""
        return self.program.config / "plugins/handoff-tui/tui.js"

    def _install_ui_part(self) -> bool:
        return bridges.place(self.ui_file, bridges.script("opencode/tui.js"))

    def uninstall(self) -> None:
        bridges.take_out(self.ui_file, self.ui_file.parent)
        super().uninstall()

    def unbridged(self) -> list[Process]:
        """List the processes that have loaded the bridge of neither major version."""
        found = [process for process in self.program.processes() if not self._bridged(process)]
        return found if found and not self.program.is_other_major() else []

    def unseen(self) -> list[Process]:
        return super().unseen() + self._unbridged_app()

    def unfenceable(self, session: Session, repos: list[Path]) -> list[Process]:
        """Add the hosts' servers that will not load the bridge. One runs sessions of every folder, wherever it is."""
        servers = [each for each in self.unbridged() if self.program.host_of(each) and self._skips_plugin(each)]
        return list(dict.fromkeys(super().unfenceable(session, repos) + servers + self._unbridged_app()))

    def _skips_plugin(self, server: Process) -> bool:
        """Return whether a server lacks the bridge for good. Any other loads it as it opens its first folder."""
        is_pure = "--pure" in server.argv or server.environment().get("OPENCODE_PURE", "") in ("1", "true")
        return is_pure or not self.file.exists() or (birth.started(server.pid) or 0) < self.file.stat().st_mtime

    def _unbridged_app(self) -> list[Process]:
        """List the desktop app's Node processes if none has the bridge. Nothing tells which of them is its server."""
        program = self.program
        found = [each for each in processes.own() if program.host_of(each) == hosts.OPENCODE_DESKTOP]
        own = [each for each in found if program.is_users(each) and self._skips_plugin(each)]
        return [] if any(map(self._bridged, found)) else own

    def _bridged(self, process: Process) -> bool:
        return any(presence.bridge_of(name, process.pid) for name in ("opencode", "opencode2"))
