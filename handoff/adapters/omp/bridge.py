"""Our extension in OMP's home."""

from handoff.adapters.support.pi.bridge import ExtensionBridge


class OmpBridge(ExtensionBridge):
    # One variable moves both Pi's home and OMP's, so the two may share a folder.
    file_name = "handoff-omp.js"
    reload_advice = "Restart each running OMP, with its extensions on. For a profile, set OMP_PROFILE for handoff too."
