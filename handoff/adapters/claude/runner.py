"""Running Claude Code in its pane on the workstation, with the laptop's set-up and no wider permissions."""

from __future__ import annotations

import copy
import json
import re
import shutil
import sys
from itertools import pairwise
from pathlib import Path
from typing import Any

from handoff.adapters.base.bridge import Launch
from handoff.adapters.base.folders import main_checkout_of
from handoff.adapters.base.runner import Runner, Spawn, option
from handoff.adapters.claude import bridge, input_box, keybindings, readback, set_up_query
from handoff.adapters.claude.permission_mode import BYPASS
from handoff.adapters.claude.program import KNOWN, ClaudeProgram
from handoff.adapters.claude.settings import ClaudeSettings
from handoff.adapters.support import fence_check, guard_hooks, hook_settings, keyboard, overlay, user_hooks
from handoff.adapters.support.items import fingerprint
from handoff.adapters.support.keyboard import ESCAPE
from handoff.core import secrets
from handoff.core.overlay import MEMORY, merged
from handoff.core.readback import Loaded
from handoff.core.session import Profile, SessionState
from handoff.system import dirs, files, retry

# Without their spaces, since a long path is wrapped. The marker is there if the yes is chosen.
_TRUST_DIALOG = re.compile(
    r"(?:Trustthisfolder\?|Addinganewdirectory:)(?P<folder>/.*?)(?:Fileshere|Thissession).*?"
    r"(?P<marker>\u276f)?Yes,(?:Itrustthisfolder|addit)entertoconfirm.{0,20}\Z"
)
_IMPORTS_DIALOG = re.compile(r"\u276fNo,disableexternalimportsYes,allowexternalimportsentertoconfirm.{0,20}\Z")


class ClaudeRunner(Runner):
    """Starts Claude Code's own UI, and steers it through the keyboard."""

    dialogs = (
        *("Trust this folder?", "Detected a custom API key", "Bypass Permissions mode"),
        *("New MCP server found", "Resume from summary", "Choose the text style", "Adding a new directory"),
    )
    trouble = r".*(\b(401|403|429)\b.*[Rr]etrying|[Rr]etrying.*attempt ([3-9]|\d\d)|belongs to another account).*"
    compacting = "Compacting conversation"
    always_reads_back = True

    def __init__(self, program: ClaudeProgram, settings: ClaudeSettings, id: str, cwd: Path, spawn: Spawn) -> None:
        super().__init__(id, cwd, spawn)
        self.program = program
        self.settings = settings
        # Whether the input box was empty at an interrupt since the last prompt.
        self._was_empty = False
        # The history's mark when the menu of a usage limit was last closed.
        self._dismissed = 0
        # Allow rules that the laptop lacks and that cannot be switched off. None until Claude Code has been asked.
        self._allowed_only_here: list[str] | None = None
        self._trusted: list[Path] = []

    def boot(self, profile: Profile) -> None:
        if not self.program.signed_in():
            raise self.program.signed_out()

    def prepare(self, profile: Profile) -> None:
        self._allowed_only_here = None
        if json.loads(profile.options["sandbox"]).get("enabled") and sys.platform == "linux":
            proof = ("bwrap", "--unshare-all", "--ro-bind", "/", "/", "true")
            if not all(map(shutil.which, ("bwrap", "socat"))) or self.program.run(*proof, check=False).returncode:
                raise self.program.no_sandbox("Install bubblewrap and socat there, and allow user namespaces.")

    def read_back(self, profile: Profile) -> Loaded:
        words, settings, variables = self._launch(profile)
        answers = set_up_query.ask(self.program, self.cwd, words, settings, variables)
        if fault := bridge.fault_in(self.program, answers, self.cwd, Launch([], dict(self.program.environment))):
            raise fence_check.refusal_on_workstation(self.program.label, fault)
        on_the_laptop = profile.options.get("allowed", "").split()
        self._allowed_only_here = [
            each["rule"]
            for each in answers.rules
            if each["behavior"] == "allow"
            and each["source"] != set_up_query.FLAG_SETTINGS
            and fingerprint(each["rule"]) not in on_the_laptop
            and not secrets.in_command(each["rule"])
        ]
        rules, sandbox = (json.loads(profile.options[name]) for name in ("rules", "sandbox"))
        return readback.loaded(answers, rules, sandbox, self.spawn.overlay)

    def _launch(self, profile: Profile) -> tuple[list[str], dict[str, Any], dict[str, str]]:
        """Return the flags, the settings and the variables that give the session its set-up, and trust its folders."""
        folder = self.spawn.overlay
        settings = self._settings(profile)
        variables = {}
        words = overlay.arguments(folder)
        if (folder / KNOWN).exists():
            words += ["--add-dir", str(folder / KNOWN)]
            variables["CLAUDE_CODE_ADDITIONAL_DIRECTORIES_CLAUDE_MD"] = "1"
        # The user had added each of these, or it holds their own skills.
        trusted = [Path(value) for flag, value in pairwise(words) if flag == "--add-dir"]
        # It keeps its answers on a repo under the main checkout.
        if profile.trusted:
            trusted += [self.cwd, main_checkout_of(self.cwd)]
        self.settings.set_trust(*trusted)
        self._trusted = trusted
        # Rules only add up. So if this machine's own would allow more, they are not loaded, but copied without that.
        own = hook_settings.read(self.program.settings_file)
        sources = dict(pairwise(words)).get("--setting-sources", "user,project,local").split(",")
        narrowed = _narrowed(own, profile, guard_hooks.keys_in(settings))
        if narrowed != own or "user" not in sources or self._is_shadowed():
            words += ["--setting-sources", ",".join(source for source in sources if source != "user")]
            settings = merged(narrowed, settings)
        return words, settings, variables

    def _is_shadowed(self) -> bool:
        """Return whether a skill, subagent or command of this machine's would load in place of the laptop's."""
        brought = self.spawn.overlay / KNOWN / ".claude"
        return any((self.program.home / path.relative_to(brought)).exists() for path in brought.glob("*/*"))

    def begin(self, profile: Profile, prompt: str | None) -> None:
        if self._allowed_only_here is None and "allowed" in profile.options:
            self.read_back(profile)
        words, settings, variables = self._launch(profile)
        # An ask rule counts for more than an allow rule. With the bypass, neither machine would have asked.
        if self._allowed_only_here and profile.permissions != BYPASS:
            settings = merged(settings, {"permissions": {"ask": self._allowed_only_here}})
        folder = self.spawn.overlay
        command = [self.program.require(), *words]
        files.write(folder / "launch.json", json.dumps(settings))
        command += ["--resume", self.id, "--settings", f"{folder}/launch.json"]
        command += option("--permission-mode", profile.permissions)
        command += option("--model", profile.model) + option("--effort", profile.variant)
        if prompt is not None:
            # Even after `--`, "/clear" is a command, and a word such as "update" with no space after it a subcommand.
            is_plain = len(prompt.split()) > 1 and not keyboard.is_command(prompt)
            command += ["--", prompt if is_plain else keyboard.as_text(prompt)]
        else:
            # After a long pause it would first ask whether to resume from a summary, and a queued prompt would wait.
            variables["CLAUDE_CODE_RESUME_THRESHOLD_MINUTES"] = str(365 * 24 * 60)
        self.spawn(command, variables)

    def obstacle(self, id: str, state: SessionState) -> str:
        return super().obstacle(id, state) or input_box.obstacle(self.spawn.pane, keybindings.read(self.program.home))

    def send(self, id: str, profile: Profile, text: str) -> None:
        """Type a prompt into the input box.

        An interrupt before the model's first word takes the last prompt back into the box. It then goes with this one.
        """
        taken_back = self._was_empty and bool(retry.until(lambda: input_box.content(self.spawn.pane), 0.5, 0.1))
        self._was_empty = False
        input_box.submit(self.spawn.pane, keybindings.read(self.program.home), text, taken_back)

    def interrupt(self, id: str) -> None:
        self._was_empty |= input_box.content(self.spawn.pane) == ""
        input_box.interrupt(self.spawn.pane, keybindings.read(self.program.home))

    def dismiss(self) -> None:
        foot = " ".join(self.spawn.pane.screen().split())[-1500:]
        self._repeat_answers(foot.replace(" ", ""))
        # A limit that resets in days opens a menu of things to buy. One that the user opens again stays.
        is_open = re.search(r"hit your .*What do you want to do\?", foot) and input_box.content(self.spawn.pane) is None
        if not is_open:
            return
        mark = self.settings.history.mark(self.id)
        if mark != self._dismissed:
            self._dismissed = mark
            self.spawn.pane.press(ESCAPE)

    def _repeat_answers(self, foot: str) -> None:
        """Give the user's answers by key, if another Claude Code has written its own copy of the state over ours."""
        asked = _TRUST_DIALOG.search(foot)
        if asked and asked["folder"] in ("".join(str(folder).split()) for folder in self._trusted):
            self.spawn.pane.press(keyboard.ENTER if asked["marker"] else keyboard.DOWN)
        elif _IMPORTS_DIALOG.search(foot):
            # Those that the user has approved are in the overlay.
            self.spawn.pane.press(keyboard.ENTER)

    def _settings(self, profile: Profile) -> dict[str, Any]:
        """Return the settings for --settings: the overlay's, with the profile's rules and sandbox."""
        sandbox = json.loads(profile.options["sandbox"])
        folder = self.spawn.overlay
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
        if profile.permissions == BYPASS:
            settings["skipDangerousModePermissionPrompt"] = True
        return settings


def _narrowed(settings: dict[str, Any], profile: Profile, guards: set[str]) -> dict[str, Any]:
    """Return the workstation's settings without whatever could allow something, and without the overlay's `guards`."""
    found: dict[str, Any] = copy.deepcopy(settings)
    sandbox = found.get("sandbox", {})
    permissions = found.get("permissions", {})
    network = sandbox.get("network", {})
    widening = ["allow", "additionalDirectories"]
    if not profile.permissions:
        widening.append("defaultMode")
    for table, keys in (
        (found, ("enableAllProjectMcpServers", "enabledMcpjsonServers", "enabledPlugins")),
        (permissions, widening),
        (sandbox, ("excludedCommands", "autoAllowBashIfSandboxed", "enableWeakerNestedSandbox")),
        (network, [key for key in network if key.startswith("allow")]),
        (sandbox.get("filesystem", {}), ("allowWrite", "allowRead")),
    ):
        for key in filter(table.get, keys):
            del table[key]
    for event, _, group, handler in list(user_hooks.handlers(found)):
        if (
            event == "PermissionRequest"
            or (event == "PreToolUse" and handler.get("type") == "http")
            or (event == "PreToolUse" and guard_hooks.key_of(handler) in guards)
        ):
            group["hooks"].remove(handler)
        elif event == "PreToolUse" and "command" in handler:
            words = (
                [handler["command"], *handler.pop("args")] if "args" in handler else ["bash", "-c", handler["command"]]
            )
            handler["command"] = user_hooks.never_allowing(words)
    return found
