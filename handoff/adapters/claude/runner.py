"""Claude Code in its pane on the workstation."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

from handoff.adapters.base import Runner, Spawn, option
from handoff.adapters.claude.program import ClaudeProgram
from handoff.adapters.claude.settings import ClaudeSettings
from handoff.core.errors import Failure
from handoff.core.session import Profile


class ClaudeRunner(Runner):
    dialogs = (
        *("Trust this folder?", "Detected a custom API key", "Bypass Permissions mode"),
        *("New MCP server found", "Resume from summary", "Choose the text style"),
    )
    trouble = r".*(\b(401|403|429)\b.*[Rr]etrying|[Rr]etrying.*attempt ([3-9]|\d\d)).*"
    compacting = "Compacting conversation"

    def __init__(self, program: ClaudeProgram, settings: ClaudeSettings, id: str, cwd: Path, spawn: Spawn) -> None:
        super().__init__(id, cwd, spawn)
        self.program, self.settings = program, settings

    def boot(self, profile: Profile) -> None:
        if not self.program.signed_in():
            raise self.program.signed_out()

    def prepare(self, profile: Profile) -> None:
        if self.program.hooks_off(self.cwd):
            message = "Claude Code on the workstation has its hooks turned off, so it could not be fenced there."
            raise Failure("bridge_missing", message, 'Take "disableAllHooks" out of its settings.')

    def begin(self, profile: Profile, prompt: str | None) -> None:
        if profile.trusted:
            self.settings.set_trust(self.cwd)
        command = [self.program.require(), "--resume", self.id, "--permission-mode", profile.permissions]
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
        rules["ask"] += [rule for rule in self.settings.rules(self.cwd)["allow"] if rule not in rules["allow"]]
        return settings
