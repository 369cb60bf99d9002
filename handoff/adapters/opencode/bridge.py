"""Our plugin in opencode 1.x."""

from __future__ import annotations

from handoff.adapters.support.opencode.bridge import SharedBridge


class OpenCodeBridge(SharedBridge):
    reload_advice = "Restart opencode: a running one does not load a new plugin."
