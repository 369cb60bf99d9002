"""OMP in its pane on the workstation."""

from __future__ import annotations

import json
from functools import reduce
from typing import Any

from handoff.adapters.base.agent import option
from handoff.adapters.omp.items import OFF_LISTS, PACKAGE
from handoff.adapters.omp.program import OmpProgram
from handoff.adapters.support import overlay
from handoff.adapters.support.pi.items import overlay_words
from handoff.adapters.support.pi.runner import PiFamilyRunner
from handoff.core.overlay import laid_over
from handoff.core.session import Profile
from handoff.system import files


class OmpRunner(PiFamilyRunner[OmpProgram]):
    dialogs = ("Setup step",)
    compacting = "Auto(-handoff|-shake|-snapcompact| context-full maintenance)(?! (completed|cancelled|failed))"
    start_seconds = 5

    def rehearse(self, profile: Profile) -> None:
        """The first reading loads a library."""
        self.program.settings()

    def begin(self, profile: Profile, prompt: str | None) -> None:
        folder = self.spawn.overlay
        files.write(folder / "launch.json", json.dumps(self._settings()))
        command = [*self.program.quick_command(), "--resume", str(self.history.require_transcript(self.id))]
        command += ["--config", str(folder / "launch.json"), "--approval-mode", profile.permissions]
        # Without this, a model that it does not know is replaced by another.
        command += option("--model", profile.model and f"{profile.provider}/{profile.model}")
        command += option("--thinking", profile.variant) + overlay_words(folder, self.program.home)
        command += ["--extension", str(folder / PACKAGE)] * (folder / PACKAGE).exists()
        if prompt is not None:
            # Even after `--`, a slash at the start would make it a command, and it would answer to `--help` itself.
            command += ["--", "\\" * prompt.startswith("/") + " " * (prompt in ("-h", "--help")) + prompt]
        self.spawn(command, {"OMP_SKIP_SETUP": "1"})

    def _settings(self) -> dict[str, Any]:
        """The laptop's, with what this machine denies, and nothing that it allows."""
        own, brought = self.program.settings(), overlay.settings(self.spawn.overlay)
        policies, patterns = own.get("tools", {}).get("approval", {}), own.get("bash", {}).get("patterns", [])
        denied = {tool: "deny" for tool, policy in policies.items() if str(policy).strip().lower() == "deny"}
        defaults = {
            # A policy that is none of its three words counts as not set.
            "tools": {"approval": dict.fromkeys(policies, "unset")},
            "bash": {"allowCompoundCommands": False},
            "computer": {"enabled": False},
            "startup": {"checkUpdate": False},
        }
        rules = [rule for rule in patterns if rule.get("approval") == "deny"] + brought.get("bash", {}).get(
            "patterns", []
        )
        binding = {
            "tools": {"approval": denied},
            "bash": {"patterns": rules},
            "skills": {"customDirectories": [str(self.spawn.overlay / PACKAGE / "skills")]},
        }
        off = {key: [*own.get(key, []), *brought.get(key, [])] for key in OFF_LISTS}
        return dict(reduce(laid_over, [defaults, brought, binding, off]))
