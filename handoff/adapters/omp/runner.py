"""Running OMP in its pane on the workstation, with the laptop's set-up and no wider permissions."""

from __future__ import annotations

import json
from functools import reduce
from typing import Any

from handoff.adapters.base.runner import option
from handoff.adapters.omp.items import OFF_LISTS, PACKAGE
from handoff.adapters.omp.program import OmpProgram
from handoff.adapters.support import overlay
from handoff.adapters.support.pi.items import overlay_words
from handoff.adapters.support.pi.runner import PiFamilyRunner
from handoff.core.overlay import laid_over
from handoff.core.session import Profile
from handoff.system import files


class OmpRunner(PiFamilyRunner[OmpProgram]):
    """Starts OMP's own UI with the overlay's settings and extensions."""

    dialogs = ("Setup step",)
    compacting = "Auto(-handoff|-shake|-snapcompact| context-full maintenance)(?! (completed|cancelled|failed))"
    start_seconds = 5

    def begin(self, profile: Profile, prompt: str | None) -> None:
        folder = self.spawn.overlay
        files.write(folder / "launch.json", json.dumps(self._settings()))
        command = [*self.program.quick_command(), "--resume", str(self.history.require_transcript(self.id))]
        command += ["--config", str(folder / "launch.json"), "--approval-mode", profile.permissions]
        # Without this, a model that it does not know is replaced by another.
        command += option("--model", profile.model and f"{profile.provider}/{profile.model}")
        command += option("--thinking", profile.variant) + overlay_words(folder, self.program.home)
        if (folder / PACKAGE).exists():
            command += ["--extension", str(folder / PACKAGE)]
        if prompt is not None:
            # Even after `--`, a slash at the start would make it a command, and it would answer to `--help` itself.
            if prompt.startswith("/"):
                prompt = f"\\{prompt}"
            elif prompt in ("-h", "--help"):
                prompt = f" {prompt}"
            command += ["--", prompt]
        self.spawn(command, {"OMP_SKIP_SETUP": "1"})

    def _settings(self) -> dict[str, Any]:
        """Return the laptop's settings, with what this machine denies and nothing that it allows."""
        own = self.program.settings()
        brought = overlay.settings(self.spawn.overlay)
        policies = own.get("tools", {}).get("approval", {})
        patterns = own.get("bash", {}).get("patterns", [])
        denied = {tool: "deny" for tool, policy in policies.items() if str(policy).strip().lower() == "deny"}
        defaults = {
            # A policy that is none of its three words counts as not set.
            "tools": {"approval": dict.fromkeys(policies, "unset")},
            "bash": {"allowCompoundCommands": False},
            "computer": {"enabled": False},
            "startup": {"checkUpdate": False},
            "workspace": {"additionalDirectories": []},
        }
        rules = [rule for rule in patterns if rule.get("approval") == "deny"]
        rules += brought.get("bash", {}).get("patterns", [])
        binding = {
            "tools": {"approval": denied},
            "bash": {"patterns": rules},
            "skills": {"customDirectories": [str(self.spawn.overlay / PACKAGE / "skills")]},
        }
        off = {key: [*own.get(key, []), *brought.get(key, [])] for key in OFF_LISTS}
        return dict(reduce(laid_over, [defaults, brought, binding, off]))
