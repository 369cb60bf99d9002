"""Codex in its pane on the workstation."""

from __future__ import annotations

import json

from handoff.adapters.base import checkout_of
from handoff.adapters.codex import Codex
from handoff.adapters.runner import Runner, option
from handoff.core.session import Profile


class CodexRunner(Runner[Codex]):
    def boot(self, profile: Profile) -> None:
        if not self.agent.signed_in(profile.provider):
            raise self.agent.signed_out(profile.provider)

    def begin(self, profile: Profile, prompt: str | None) -> None:
        # The daemon would take its keys from whoever started it, and outlive the pane.
        command = [self.agent.require_program(), "resume", "--no-daemon", "-C", str(self.cwd), "-s", profile.mode]
        command += option("-m", profile.model)
        for key, value in self._settings(profile).items():
            command += ["-c", f"{key}={value}"]
        self.spawn([*command, "--", self.id, *([] if prompt is None else [prompt])], {})

    def _settings(self, profile: Profile) -> dict[str, str]:
        """As TOML values."""
        named = {
            "model_provider": profile.provider,
            "model_reasoning_effort": profile.variant,
            "approval_policy": profile.permissions,
            "approvals_reviewer": profile.options["reviewer"],
        }
        values = {key: json.dumps(value) for key, value in named.items() if value}
        values |= {"check_for_update_on_startup": "false", "sandbox_workspace_write.writable_roots": "[]"}
        sandbox = json.loads(profile.options["sandbox"])
        for key in ("network_access", "exclude_tmpdir_env_var", "exclude_slash_tmp"):
            values[f"sandbox_workspace_write.{key}"] = json.dumps(sandbox.get(key) is True)
        if profile.trusted:
            trusted = checkout_of(self.cwd) if profile.options["trusted"] == "repo" else self.cwd
            values["projects"] = f'{{{json.dumps(str(trusted), ensure_ascii=False)}={{trust_level="trusted"}}}}'
        return values
