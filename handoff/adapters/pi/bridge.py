"""Installing and checking Pi's bridge, which is an extension in its home."""

from pathlib import Path

from handoff.adapters.base.bridge import Launch
from handoff.adapters.base.folders import project_files
from handoff.adapters.support.pi.bridge import ExtensionBridge


class PiBridge(ExtensionBridge):
    """The extension through which Pi reports its sessions and obeys a fence."""

    entry = "pi/extension.js"
    file_name = "handoff.js"
    reload_advice = "Type /reload in each running Pi."
    loading_words = ("--list-models",)

    def sources(self, cwd: Path, launch: Launch) -> list[Path]:
        return self._own_sources("settings.json") + project_files(cwd, ".pi/settings.json")
