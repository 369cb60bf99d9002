"""Installing and checking OMP's bridge, which is an extension in its home."""

from pathlib import Path

from handoff.adapters.base.bridge import Launch
from handoff.adapters.base.folders import project_files
from handoff.adapters.support.pi.bridge import ExtensionBridge


class OmpBridge(ExtensionBridge):
    """The extension through which OMP reports its sessions and obeys a fence."""

    entry = "omp/extension.js"
    # One variable moves both Pi's home and OMP's, so the two may share a folder.
    file_name = "handoff-omp.js"
    reload_advice = "Restart each running OMP, with its extensions on."
    loading_words = ("models", "--json")
    switches = ("PI_CONFIG_FILES",)

    def sources(self, cwd: Path, launch: Launch) -> list[Path]:
        named = [
            cwd / Path(name).expanduser() for name in launch.variables.get("PI_CONFIG_FILES", "").split(":") if name
        ]
        own = self._own_sources("config.yml", "config.yaml", "settings.json")
        return own + named + project_files(cwd, ".omp/config.yml", ".omp/settings.json", ".claude/settings.json")
