"""Codex in its pane on the workstation."""

from __future__ import annotations

import json
from pathlib import Path

from handoff.adapters.base import Runner, Spawn, option
from handoff.adapters.codex import home
from handoff.adapters.codex.program import CodexProgram
from handoff.adapters.support.folders import checkout_of
from handoff.core.session import Profile


class CodexRunner(Runner):
    dialogs = (
        "Sign in with ChatGPT",
        "Trust this folder?",
        "Hooks need review",
        "Working directory",
        "Update available",
    )
    trouble = r".*Reconnecting\.\.\. waiting for network.*"
    compacting = "Compacting context"

    def __init__(self, program: CodexProgram, id: str, cwd: Path, spawn: Spawn) -> None:
        super().__init__(id, cwd, spawn)
        self.program = program

    def boot(self, profile: Profile) -> None:
        if not self.program.signed_in(profile.provider):
            raise self.program.signed_out(profile.provider)

    def prepare(self, profile: Profile) -> None:
        self._variables = home.make(self.program, self.spawn.overlay)
        proof = (self.program.require(), "sandbox", "-c", f'sandbox_mode="{profile.mode}"', "--", "true")
        if profile.mode != "danger-full-access" and self.program.run(*proof, cwd=self.cwd, check=False).returncode:
            raise self.program.no_sandbox("Run `codex sandbox true` there to see why. It needs user namespaces.")

    def begin(self, profile: Profile, prompt: str | None) -> None:
        # The daemon would take its keys from whoever started it, and outlive the pane.
        command = [self.program.require(), "resume", "--no-daemon", "-C", str(self.cwd), "-s", profile.mode]
        command += option("-m", profile.model)
        for key, value in self._settings(profile).items():
            command += ["-c", f"{key}={value}"]
        self.spawn([*command, "--", self.id, *([] if prompt is None else [prompt])], self._variables)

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
        # With no answer at all Codex would ask. An untrusted folder loads none of its own settings.
        folder = self.cwd if profile.options.get("trusted") == "folder" else checkout_of(self.cwd)
        level = "trusted" if profile.trusted else "untrusted"
        values["projects"] = f'{{{json.dumps(str(folder), ensure_ascii=False)}={{trust_level="{level}"}}}}'
        return values
