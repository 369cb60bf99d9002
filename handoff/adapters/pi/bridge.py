"""Our extension in Pi's home."""

from handoff.adapters.support.pi.bridge import ExtensionBridge


class PiBridge(ExtensionBridge):
    file_name = "handoff.js"
    reload_advice = "Type /reload in each running Pi."
