"""Our extension in Pi's home."""

from pathlib import Path

from handoff.adapters.base.agent import Launch
from handoff.adapters.base.folders import project_files
from handoff.adapters.support.pi.bridge import ExtensionBridge


class PiBridge(ExtensionBridge):
    entry, file_name = "pi/extension.js", "handoff.js"
    reload_advice = "Type /reload in each running Pi."
    loading_words = ("--list-models",)

    def sources(self, cwd: Path, launch: Launch) -> list[Path]:
        return self._own_sources("settings.json") + project_files(cwd, ".pi/settings.json")
