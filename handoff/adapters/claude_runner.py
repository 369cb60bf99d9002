"""Claude Code in its pane on the workstation."""

from __future__ import annotations

import json
from typing import Any

from handoff.adapters.claude import Claude
from handoff.adapters.runner import Runner, option
from handoff.core.errors import Failure
from handoff.core.session import Profile


class ClaudeRunner(Runner[Claude]):
    def boot(self, profile: Profile) -> None:
        if not self.agent.signed_in():
            raise self.agent.signed_out()

    def prepare(self, profile: Profile) -> None:
        if self.agent.hooks_off(self.cwd):
            message = "Claude Code on the workstation has its hooks turned off, so it could not be fenced there."
            raise Failure("bridge_missing", message, 'Take "disableAllHooks" out of its settings.')

    def begin(self, profile: Profile, prompt: str | None) -> None:
        if profile.trusted:
            self.agent.set_trust(self.cwd)
        command = [self.agent.require_program(), "--resume", self.id, "--permission-mode", profile.permissions]
        command += ["--settings", json.dumps(self._settings(profile)), "--system-prompt-snapshot", "off"]
        command += option("--model", profile.model) + option("--effort", profile.variant) + option("--", prompt or "")
        self.spawn(command, {})

    def _settings(self, profile: Profile) -> dict[str, Any]:
        rules = json.loads(profile.options["rules"])
        settings = {"permissions": rules, "sandbox": json.loads(profile.options["sandbox"])}
        if profile.permissions == "bypassPermissions":
            # The user chose that mode, and passed its warning, when they started the session.
            return settings | {"skipDangerousModePermissionPrompt": True}
        # Rules only add up, and `ask` beats `allow`: so ask about what this machine allows and the laptop does not.
        rules["ask"] += [rule for rule in self.agent.rules(self.cwd)["allow"] if rule not in rules["allow"]]
        return settings
