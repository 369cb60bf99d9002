"""Running Copilot CLI in its pane on the workstation. It takes prompts only from the keyboard."""

from __future__ import annotations

import re
import shutil
import sys
import time
from pathlib import Path

from handoff.adapters.base.folders import checkout_of
from handoff.adapters.base.runner import STARTING, Runner, Spawn, option
from handoff.adapters.copilot import discovery, handoff_home, readback
from handoff.adapters.copilot.program import CopilotProgram
from handoff.adapters.copilot.renewed_tokens import RenewedTokens
from handoff.adapters.copilot.settings import ALLOW_ALL
from handoff.adapters.support import keyboard, overlay, releases
from handoff.core.errors import Failure
from handoff.core.readback import Loaded
from handoff.core.session import Profile, SessionState
from handoff.system import retry

# The input box, between two lines at the foot of the screen. The groups are its marker, its text and the status line.
_BOX = re.compile(
    r"(?s)─ *\n[^\n─]*?(\u276f|!|Start of Prompt Indicator)((?:(?!\n─).)*)\n─+ *((?:\n(?!─)[^\n]*){1,8})\Z"
)
# Ctrl-S puts a draft aside until the next prompt has been sent.
_STASH = "\x13"
# Ctrl-C ends a turn, and keeps the draft.
_INTERRUPT = "\x03"
# A longer paste would reach the model as the name of a file.
_PIECE = 2000
# The first release that takes -C.
_FIRST_WITH_FOLDER = [1, 0, 42]
_SANDBOX_NEEDS = ("bwrap", "slirp4netns", "unshare", "nsenter", "iptables")


class CopilotRunner(Runner):
    """Starts Copilot CLI's own UI, and steers it through the keyboard."""

    dialogs = ("Confirm folder trust", "Session in use")
    trouble = r".*(You are not logged in|Please use /login to sign in).*"
    compacting = "Compacting conversation history"
    start_seconds = 5

    def __init__(self, program: CopilotProgram, id: str, cwd: Path, spawn: Spawn) -> None:
        super().__init__(id, cwd, spawn)
        self.program = program

    def boot(self, profile: Profile) -> None:
        version = self.program.version()
        if releases.order(version) < _FIRST_WITH_FOLDER:
            message = f"Copilot CLI {version} on the workstation cannot be told which folder to work in."
            raise Failure("version_refused", message, f"Install {releases.tested(self.program.name)[0]} there.")
        if not self.program.signed_in():
            raise self.program.signed_out()

    def prepare(self, profile: Profile) -> None:
        folder = self.spawn.overlay
        if self.program.hooks_off(self.cwd):
            message = "Copilot CLI on the workstation has its hooks turned off, so it could not be fenced there."
            raise Failure("bridge_missing", message, 'Take "disableAllHooks" out of its settings.')
        in_settings = overlay.settings(folder).get("sandbox", {}).get("enabled")
        sandboxed = in_settings or "--sandbox" in overlay.arguments(folder)
        if sandboxed and sys.platform == "linux" and not all(map(shutil.which, _SANDBOX_NEEDS)):
            raise self.program.no_sandbox("Run `copilot help sandbox` there, and install what it names.")
        # The variable makes it draw plain lines around its input box in any terminal, which `_BOX` relies on.
        self._variables = handoff_home.make(self.program, folder, self.cwd) | {"COPILOT_PROMPT_FRAME": "0"}
        self._tokens = RenewedTokens(self.program.home / "config.json", folder / handoff_home.HOME / "config.json")

    def read_back(self, profile: Profile) -> Loaded | None:
        found = discovery.discover(self.program, self.cwd, self._variables)
        return readback.loaded(found, checkout_of(self.cwd)) if found else None

    def begin(self, profile: Profile, prompt: str | None) -> None:
        self._tokens.share()
        # Without -C, tools run in the folder that the session last had, if that is here too.
        command = [
            self.program.executable(),
            f"--resume={self.id}",
            "-C",
            str(self.cwd),
            *option("--model", profile.model),
        ]
        if profile.permissions == ALLOW_ALL:
            command.append("--allow-all")
        command += overlay.arguments(self.spawn.overlay)
        if prompt is not None:
            command.append(f"--interactive={keyboard.as_text(prompt).strip()}")
        self.spawn(command, self._variables)

    def show(self, profile: Profile) -> bool:
        self._tokens.share()
        return True

    def _box(self) -> tuple[str, str] | None:
        """Return the input box's text and the status line, or None if a dialog has their place.

        The text has `!` first in shell mode.
        """
        box = _BOX.search(self.spawn.pane.screen().rstrip())
        if box is None:
            return None
        marker = box[1]
        text = box[2].strip()
        status = box[3]
        return f"!{text}" if marker == "!" else text, status

    def obstacle(self, id: str, state: SessionState) -> str:
        if not state.live or (box := self._box()) is None:
            if state.live:
                keyboard.require_screen(self.spawn.pane)
            # Copilot CLI has the session open before it has drawn anything.
            return "a dialog in the pane" if state.live and "╭──" in self.spawn.pane.screen() else STARTING
        draft, status = box
        # `send` puts a draft aside, unless it is a shell command or another draft is put aside already.
        in_the_way = draft.startswith("!") or (draft and "stashed" in status)
        return "a half-typed line in the pane" if in_the_way else ""

    def send(self, id: str, profile: Profile, text: str) -> None:
        """Type a prompt and send it. Enter is pressed only once the box has gone from empty to holding something."""
        pane = self.spawn.pane
        text = keyboard.as_text(text)

        def holds() -> str | None:
            box = self._box()
            return box[0] if box else None

        if holds():
            pane.press(_STASH)
        if not retry.until(lambda: holds() == "", 2, 0.05):
            raise keyboard.not_sent("Copilot CLI's input box did not become empty")
        if self._is_in_normal_mode():
            pane.press("i")
            retry.until(lambda: not self._is_in_normal_mode(), 2, 0.05)
        for at in range(0, len(text), _PIECE):
            pane.paste(text[at : at + _PIECE])
            time.sleep(0.05)
        if not retry.until(holds, 3, 0.05):
            raise keyboard.not_sent("Copilot CLI's input box did not show it")
        time.sleep(0.1)
        pane.press(keyboard.ENTER)

    def _is_in_normal_mode(self) -> bool:
        """Return whether the box is in vim's normal mode, in which it ignores a paste."""
        box = self._box()
        return box is not None and "-- NORMAL --" in box[1]

    def interrupt(self, id: str) -> None:
        """Close a dialog, or end the turn if the screen shows one. With no turn, Ctrl-C would empty the box."""
        box = self._box()
        if box is None:
            self.spawn.pane.press(keyboard.ESCAPE)
        elif "esc" in box[1]:
            self.spawn.pane.press(_INTERRUPT)
