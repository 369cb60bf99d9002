"""Running Codex in its pane on the workstation, with the laptop's set-up and no wider permissions."""

from __future__ import annotations

import json
import re
from itertools import pairwise
from pathlib import Path

from handoff.adapters.base.folders import checkout_of
from handoff.adapters.base.runner import Runner, Spawn, option
from handoff.adapters.codex import bridge, handoff_home, readback, set_up_query
from handoff.adapters.codex.history import CodexHistory
from handoff.adapters.codex.keymap import Keymap
from handoff.adapters.support import fence_check, keyboard, overlay
from handoff.core.readback import Loaded
from handoff.core.session import Profile, SessionState
from handoff.system import retry

_EMPTY_BOX = re.compile(r"\u203a Ask Codex to do anything[^\u203a]*\Z")
_INSERTING = re.compile(r"  INSERT\b[^\n]*\s*\Z")


class CodexRunner(Runner):
    """Starts Codex's own UI without the daemon, and gives it prompts."""

    dialogs = (
        "Sign in with ChatGPT",
        "Trust this folder?",
        "Hooks need review",
        "Working directory",
        "Update available",
    )
    trouble = r".*Reconnecting\.\.\. waiting for network.*"
    compacting = "Compacting context"
    always_reads_back = True

    def __init__(self, history: CodexHistory, id: str, cwd: Path, spawn: Spawn) -> None:
        super().__init__(id, cwd, spawn)
        self.program = history.program
        self.history = history
        # The hooks that Codex would ask the user to review, each with its hash. None until it has been asked.
        self._unreviewed: dict[str, str] | None = None
        self._keymap = Keymap({})

    def boot(self, profile: Profile) -> None:
        if not self.program.signed_in(profile.provider):
            raise self.program.signed_out(profile.provider)

    def prepare(self, profile: Profile) -> None:
        self._variables = handoff_home.make(self.program, self.spawn.overlay)
        self._unreviewed = None
        proof = (self.program.require(), "sandbox", "-c", f'sandbox_mode="{profile.mode}"', "--", "true")
        if profile.mode != "danger-full-access" and self.program.run(*proof, cwd=self.cwd, check=False).returncode:
            raise self.program.no_sandbox("Run `codex sandbox true` there to see why. It needs user namespaces.")

    def read_back(self, profile: Profile) -> Loaded:
        self._unreviewed = None
        answers = set_up_query.ask(self.program, self.cwd, self._overrides(profile), self._variables)
        if fault := bridge.fault_in(self.program, answers.hooks, self.cwd):
            raise fence_check.refusal_on_workstation(self.program.label, fault)
        self._unreviewed = {
            hook["key"]: hook["currentHash"] for hook in answers.hooks if not set_up_query.is_trusted(hook)
        }
        self._keymap = Keymap(answers.effective)
        return readback.loaded(answers)

    def _overrides(self, profile: Profile) -> list[str]:
        """Return the `-c` flags that give the thread its settings."""
        return [word for key, value in self._settings(profile).items() for word in ("-c", f"{key}={value}")]

    def begin(self, profile: Profile, prompt: str | None) -> None:
        if self._unreviewed is None:
            self.read_back(profile)
        # The daemon would take its keys from whoever started it, and outlive the pane.
        command = [self.program.require(), "resume", "--no-daemon", "-C", str(self.cwd), "-s", profile.mode]
        command += option("-m", profile.model)
        command += [*self._overrides(profile), "--", self.id]
        if prompt is not None:
            # Codex would run a prompt that starts with `!` in a shell, outside the sandbox.
            command.append(f" {prompt}" if prompt.startswith("!") else prompt)
        self.spawn(command, self._variables)

    def dismiss(self) -> None:
        """Choose "Open restricted" or "Use existing model" in a dialog that offers it, one key for each call."""
        foot = "\n".join(self.spawn.pane.screen().rstrip().splitlines()[-6:])
        choice = re.search(r"(\u203a )?\d\. (Open restricted|Use existing model)", foot)
        if choice and "^c quit" in foot:
            self.spawn.pane.press(keyboard.ENTER if choice[1] else keyboard.DOWN)

    def obstacle(self, id: str, state: SessionState) -> str:
        if not state.live or not self.history.was_interrupted(id):
            return super().obstacle(id, state)
        keyboard.require_screen(self.spawn.pane)
        return "" if _EMPTY_BOX.search(self.spawn.pane.screen()) else "a dialog or a half-typed line in the pane"

    def send(self, id: str, profile: Profile, text: str) -> None:
        """Give a prompt through Codex's queue, which needs no keyboard.

        After an interrupt the queue waits until a prompt is typed, so then it is typed.
        """
        if not self.history.was_interrupted(id):
            words = ("queue", "--thread", id, f"--message={text}")
            self.program.run(self.program.require(), *words, env=self._variables, timeout=30)
            return
        pane = self.spawn.pane
        submit = self._keymap.submit()
        if submit is None:
            raise keyboard.not_sent("Codex's `tui.keymap` there has no usable key for `submit`")
        pane.paste(keyboard.as_text(text))
        if not retry.until(lambda: not _EMPTY_BOX.search(pane.screen()), 3, 0.05):
            raise keyboard.not_sent("Codex's input box did not show it")
        keyboard.press(pane, submit)

    def interrupt(self, id: str) -> None:
        pane = self.spawn.pane
        key = self._keymap.interrupt()
        # Nothing is interrupted for a prompt that could then not be typed.
        if key is None or self._keymap.submit() is None:
            raise keyboard.not_sent("Codex's `tui.keymap` there has no usable key for `interrupt_turn` or for `submit`")
        if key == [keyboard.ESCAPE] and _INSERTING.search(pane.screen()):
            # In vim mode the first Escape only changes the mode.
            pane.press(keyboard.ESCAPE)
            retry.until(lambda: not _INSERTING.search(pane.screen()), 1, 0.05)
        keyboard.press(pane, key)

    def _settings(self, profile: Profile) -> dict[str, str]:
        """Return the settings that the thread must run with, as TOML values."""
        named = {
            "model_provider": profile.provider,
            "model_reasoning_effort": profile.variant,
            "approval_policy": profile.permissions,
            "approvals_reviewer": profile.options["reviewer"],
        }
        values = {key: json.dumps(value) for key, value in named.items() if value}
        added = [value for flag, value in pairwise(overlay.arguments(self.spawn.overlay)) if flag == "--add-dir"]
        values["sandbox_workspace_write.writable_roots"] = json.dumps(added, ensure_ascii=False)
        values["check_for_update_on_startup"] = "false"
        sandbox = json.loads(profile.options["sandbox"])
        for key in ("network_access", "exclude_tmpdir_env_var", "exclude_slash_tmp"):
            values[f"sandbox_workspace_write.{key}"] = json.dumps(sandbox.get(key) is True)
        # Codex asks whether to trust a folder that has no trust level. It loads no settings from an untrusted one.
        folder = self.cwd if profile.options.get("trusted") == "folder" else checkout_of(self.cwd)
        level = "trusted" if profile.trusted else "untrusted"
        values["projects"] = f'{{{json.dumps(str(folder), ensure_ascii=False)}={{trust_level="{level}"}}}}'
        # Switch off the unreviewed hooks, since nobody is there to review them. Each is also given its hash as
        # trusted, or Codex would still ask about it.
        off = [
            f"{json.dumps(key, ensure_ascii=False)}={{enabled=false,trusted_hash={json.dumps(hash)}}}"
            for key, hash in (self._unreviewed or {}).items()
        ]
        if off:
            values["hooks.state"] = f"{{{','.join(off)}}}"
        # Repeat the laptop's limits as flags. A project's settings override the handoff's home, but not a flag.
        brought = overlay.settings(self.spawn.overlay)
        for key in (key for key in handoff_home.LIMITS if key in brought):
            table = brought[key] if isinstance(brought[key], dict) else {"": brought[key]}
            simple = {name: value for name, value in table.items() if isinstance(value, bool | str)}
            values |= {f"{key}.{name}".rstrip("."): json.dumps(value) for name, value in simple.items()}
        return values
