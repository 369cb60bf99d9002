"""Our plugin in opencode 1.x."""

from __future__ import annotations

from pathlib import Path

from handoff.adapters.support.opencode.bridge import SharedBridge


class OpenCodeBridge(SharedBridge):
    reload_advice = "Restart opencode: a running one does not load a new plugin."

    def load(self, cwd: Path, variables: dict[str, str]) -> None:
        # Offline, it first waits 70 s for npm.
        variables = variables | {"OPENCODE_DB": ":memory:"}
        self.program.run(self.program.require(), "debug", "config", timeout=120, cwd=cwd, env=variables)
