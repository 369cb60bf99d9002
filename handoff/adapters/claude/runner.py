"""Claude Code in its pane on the workstation."""

from __future__ import annotations

import copy
import json
import re
import shutil
import sys
from itertools import pairwise
from pathlib import Path
from typing import Any

from handoff.adapters.base import Runner, Spawn, option
from handoff.adapters.claude import input_box
from handoff.adapters.claude.program import KNOWN, ClaudeProgram
from handoff.adapters.claude.settings import ClaudeSettings
from handoff.adapters.support import hook_settings, keyboard, overlay, scripts
from handoff.adapters.support.keyboard import ESCAPE
from handoff.core.errors import Failure
from handoff.core.overlay import MEMORY, merged
from handoff.core.session import Profile, SessionState
from handoff.system import dirs, files, retry


class ClaudeRunner(Runner):
    dialogs = (
        *("Trust this folder?", "Detected a custom API key", "Bypass Permissions mode"),
        *("New MCP server found", "Resume from summary", "Choose the text style", "Adding a new directory"),
    )
    trouble = r".*(\b(401|403|429)\b.*[Rr]etrying|[Rr]etrying.*attempt ([3-9]|\d\d)|belongs to another account).*"
    compacting = "Compacting conversation"

    def __init__(self, program: ClaudeProgram, settings: ClaudeSettings, id: str, cwd: Path, spawn: Spawn) -> None:
        super().__init__(id, cwd, spawn)
        self.program, self.settings = program, settings
        self._was_empty, self._dismissed = False, 0

    def boot(self, profile: Profile) -> None:
        if not self.program.signed_in():
            raise self.program.signed_out()

    def prepare(self, profile: Profile) -> None:
        if self.program.hooks_off(self.cwd):
            message = "Claude Code on the workstation has its hooks turned off, so it could not be fenced there."
            hint = 'Take "disableAllHooks" or "allowManagedHooksOnly" out of its settings.'
            raise Failure("bridge_missing", message, hint)
        if json.loads(profile.options["sandbox"]).get("enabled") and sys.platform == "linux":
            proof = ("bwrap", "--unshare-all", "--ro-bind", "/", "/", "true")
            if not all(map(shutil.which, ("bwrap", "socat"))) or self.program.run(*proof, check=False).returncode:
                raise self.program.no_sandbox("Install bubblewrap and socat there, and allow user namespaces.")

    def begin(self, profile: Profile, prompt: str | None) -> None:
        if profile.trusted:
            self.settings.set_trust(self.cwd)
        folder, settings, variables = self.spawn.overlay, self._settings(profile), {}
        command = [self.program.require(), *overlay.arguments(folder)]
        if (folder / KNOWN).exists():
            command += ["--add-dir", str(folder / KNOWN)]
            variables["CLAUDE_CODE_ADDITIONAL_DIRECTORIES_CLAUDE_MD"] = "1"
        # The user had added each of these, or it holds their own skills.
        for flag, value in pairwise(command):
            if flag == "--add-dir":
                self.settings.set_trust(Path(value))
        # Rules only add up. So if this machine's own would allow more, they are not loaded, but copied without that.
        if (narrowed := _narrowed(own := hook_settings.read(self.program.settings_file), profile)) != own:
            sources = dict(pairwise(command)).get("--setting-sources", "project,local").split(",")
            command += ["--setting-sources", ",".join(source for source in sources if source != "user")]
            settings = merged(narrowed, settings)
        files.write(folder / "launch.json", json.dumps(settings))
        command += ["--resume", self.id, "--settings", f"{folder}/launch.json"]
        command += option("--permission-mode", profile.permissions)
        command += option("--model", profile.model) + option("--effort", profile.variant)
        if prompt is not None:
            # Even after `--`, "/clear" is a command, and a word such as "update" with no space after it a subcommand.
            is_plain = len(prompt.split()) > 1 and not keyboard.is_command(prompt)
            command += ["--", prompt if is_plain else keyboard.as_text(prompt)]
        self.spawn(command, variables)

    def obstacle(self, id: str, state: SessionState) -> str:
        return super().obstacle(id, state) or input_box.obstacle(self.spawn.pane)

    def send(self, id: str, profile: Profile, text: str) -> None:
        """An interrupt before the model's first word takes the prompt back into the box. It then goes with this one."""
        taken_back = self._was_empty and bool(retry.until(lambda: input_box.content(self.spawn.pane), 0.5, 0.1))
        self._was_empty = False
        input_box.submit(self.spawn.pane, text, taken_back)

    def interrupt(self, id: str) -> None:
        self._was_empty |= input_box.content(self.spawn.pane) == ""
        self.spawn.pane.press(ESCAPE)

    def dismiss(self) -> None:
        """A limit that resets in days opens a menu of things to buy. One that the user opens again stays."""
        foot = " ".join(self.spawn.pane.screen().split())[-1500:]
        is_open = re.search(r"hit your .*What do you want to do\?", foot) and input_box.content(self.spawn.pane) is None
        if is_open and self._dismissed != (mark := self.settings.history.mark(self.id)):
            self._dismissed = mark
            self.spawn.pane.press(ESCAPE)

    def _settings(self, profile: Profile) -> dict[str, Any]:
        sandbox, folder = json.loads(profile.options["sandbox"]), self.spawn.overlay
        # A sandbox that only the workstation has would let commands run unasked.
        own = {"failIfUnavailable": True} if sandbox.get("enabled") else {"autoAllowBashIfSandboxed": False}
        settings: dict[str, Any] = {
            "permissions": json.loads(profile.options["rules"]),
            "sandbox": sandbox | own,
            "autoMemoryDirectory": str(dirs.private(folder / MEMORY)),
        }
        # The agent may not loosen its own limits, as it could not in ~/.claude.
        kept = [f"Edit(/{folder}/{name})" for name in ("*.json", "scripts/**", "plugins/**")]
        settings = dict(merged(merged(overlay.settings(folder), settings), {"permissions": {"deny": kept}}))
        # The user chose that mode, and passed its warning, when they started the session.
        if profile.permissions == "bypassPermissions":
            settings["skipDangerousModePermissionPrompt"] = True
        return settings


def _narrowed(settings: dict[str, Any], profile: Profile) -> dict[str, Any]:
    """Without whatever could allow something."""
    found: dict[str, Any] = copy.deepcopy(settings)
    sandbox, permissions = found.get("sandbox", {}), found.get("permissions", {})
    for table, keys in (
        (found, ("enableAllProjectMcpServers", "enabledMcpjsonServers", "enabledPlugins")),
        (permissions, ("allow", "additionalDirectories", *["defaultMode"] * (not profile.permissions))),
        (sandbox, ("excludedCommands", "autoAllowBashIfSandboxed", "enableWeakerNestedSandbox")),
        (network := sandbox.get("network", {}), [key for key in network if key.startswith("allow")]),
        (sandbox.get("filesystem", {}), ("allowWrite", "allowRead")),
    ):
        for key in filter(table.get, keys):
            del table[key]
    for event, _, group, handler in list(scripts.handlers(found)):
        if event == "PermissionRequest" or (event == "PreToolUse" and handler.get("type") == "http"):
            group["hooks"].remove(handler)
        elif event == "PreToolUse" and "command" in handler:
            words = (
                [handler["command"], *handler.pop("args")] if "args" in handler else ["bash", "-c", handler["command"]]
            )
            handler["command"] = scripts.never_allowing(words)
    return found
