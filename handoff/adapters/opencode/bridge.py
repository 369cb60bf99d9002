"""Installing and checking the bridge of opencode 1.x, whose UI must be told of its part of the plugin."""

from __future__ import annotations

from pathlib import Path

from handoff.adapters.support import bridges
from handoff.adapters.support.opencode.bridge import SharedBridge

# Its UI loads only the plugins that one of these lists. It reads both, so ours is the one that the user does not have.
_UI_SETTINGS = ("tui.jsonc", "tui.json")
_OUR_UI_SETTINGS = '{"plugin": ["./plugins/handoff-tui/tui.js"]}\n'


class OpenCodeBridge(SharedBridge):
    """The plugin through which opencode 1.x reports its sessions and obeys a fence."""

    reload_advice = "Restart opencode: a running one does not load a new plugin."

    def load(self, cwd: Path, variables: dict[str, str]) -> None:
        # Offline, it first waits 70 s for npm.
        variables = variables | {"OPENCODE_DB": ":memory:"}
        self.program.run(self.program.require(), "debug", "config", timeout=120, cwd=cwd, env=variables)

    def _install_ui_part(self) -> bool:
        changed = super()._install_ui_part()
        paths = [self.program.config / name for name in _UI_SETTINGS]
        if any("handoff-tui" in bridges.read_settings(path) for path in paths):
            return changed
        free = next((path for path in paths if not path.exists()), None)
        return bridges.place(free, _OUR_UI_SETTINGS) if free else changed

    def uninstall(self) -> None:
        for path in (self.program.config / name for name in _UI_SETTINGS):
            if bridges.read_settings(path) == _OUR_UI_SETTINGS:
                bridges.take_out(path)
        super().uninstall()
