"""Copilot CLI in its pane on the workstation. It takes prompts only from the keyboard."""

from __future__ import annotations

import re
import shutil
import sys
import time
from pathlib import Path

from handoff.adapters.base.agent import STARTING, Runner, Spawn, option
from handoff.adapters.base.folders import checkout_of
from handoff.adapters.copilot import discovery, home, readback
from handoff.adapters.copilot.program import CopilotProgram
from handoff.adapters.copilot.settings import ALLOW_ALL
from handoff.adapters.support import keyboard, overlay, releases
from handoff.core.errors import Failure
from handoff.core.readback import Loaded
from handoff.core.session import Profile, SessionState
from handoff.system import retry

# Between two rules at the foot of the screen: its marker, its text, and then the status line.
_BOX = re.compile(r"(?s)─ *\n[^\n─]*?(\u276f|!)([^─]*)─+ *((?:\n[^\n─]*){1,8})\Z")
# Ctrl-S puts a draft aside until the next prompt has been sent. Ctrl-C ends a turn, and keeps the draft.
_STASH, _INTERRUPT = "\x13", "\x03"
# A longer paste would reach the model as the name of a file.
_PIECE = 2000
_FIRST_WITH_FOLDER = [1, 0, 42]
_SANDBOX_NEEDS = ("bwrap", "slirp4netns", "unshare", "nsenter", "iptables")


class CopilotRunner(Runner):
    dialogs = ("Confirm folder trust", "Session in use")
    trouble = r".*You are not logged in.*"
    compacting = "Compacting conversation history"
    start_seconds = 5

    def __init__(self, program: CopilotProgram, id: str, cwd: Path, spawn: Spawn) -> None:
        super().__init__(id, cwd, spawn)
        self.program = program

    def boot(self, profile: Profile) -> None:
        if releases.order(version := self.program.version()) < _FIRST_WITH_FOLDER:
            message = f"Copilot CLI {version} on the workstation cannot be told which folder to work in."
            raise Failure("version_refused", message, f"Install {releases.tested(self.program.name)[0]} there.")
        if not self.program.signed_in():
            raise self.program.signed_out()

    def prepare(self, profile: Profile) -> None:
        folder = self.spawn.overlay
        if self.program.hooks_off(self.cwd):
            message = "Copilot CLI on the workstation has its hooks turned off, so it could not be fenced there."
            raise Failure("bridge_missing", message, 'Take "disableAllHooks" out of its settings.')
        sandboxed = overlay.settings(folder).get("sandbox", {}).get("enabled") or "--sandbox" in overlay.arguments(
            folder
        )
        if sandboxed and sys.platform == "linux" and not all(map(shutil.which, _SANDBOX_NEEDS)):
            raise self.program.no_sandbox("Run `copilot help sandbox` there, and install what it names.")
        # With plain rules around its input box, whatever terminal is attached.
        self._variables = home.make(self.program, folder, self.cwd) | {"COPILOT_PROMPT_FRAME": "0"}

    def read_back(self, profile: Profile) -> Loaded | None:
        found = discovery.discover(self.program, self.cwd, self._variables)
        return readback.loaded(found, checkout_of(self.cwd)) if found else None

    def begin(self, profile: Profile, prompt: str | None) -> None:
        # Without -C, tools run in the folder that the session last had, if that is here too.
        command = [
            self.program.executable(),
            f"--resume={self.id}",
            "-C",
            str(self.cwd),
            *option("--model", profile.model),
        ]
        command += ["--allow-all"] * (profile.permissions == ALLOW_ALL) + overlay.arguments(self.spawn.overlay)
        command += [] if prompt is None else [f"--interactive={keyboard.as_text(prompt).strip()}"]
        self.spawn(command, self._variables)

    def _box(self) -> tuple[str, str] | None:
        """What it holds, with `!` first in shell mode, and the status line. None if a dialog has its place."""
        box = _BOX.search(self.spawn.pane.screen().rstrip())
        return ("!" * (box[1] == "!") + box[2].strip(), box[3]) if box else None

    def obstacle(self, id: str, state: SessionState) -> str:
        if not state.live or (box := self._box()) is None:
            # It holds the session before it has drawn anything.
            return "a dialog in the pane" if state.live and "╭──" in self.spawn.pane.screen() else STARTING
        in_the_way = box[0].startswith("!") or (box[0] and "stashed" in box[1])
        return "a half-typed line in the pane" if in_the_way else ""

    def send(self, id: str, profile: Profile, text: str) -> None:
        """Enter is pressed only once the box has gone from empty to holding something."""
        pane, text = self.spawn.pane, keyboard.as_text(text)

        def holds() -> str | None:
            return box[0] if (box := self._box()) else None

        if holds():
            pane.press(_STASH)
        if not retry.until(lambda: holds() == "", 2, 0.05):
            return
        for at in range(0, len(text), _PIECE):
            pane.paste(text[at : at + _PIECE])
            time.sleep(0.05)
        if retry.until(holds, 3, 0.05):
            time.sleep(0.1)
            pane.press(keyboard.ENTER)

    def interrupt(self, id: str) -> None:
        """With no turn under way, Ctrl-C would empty the box."""
        if (box := self._box()) is None:
            self.spawn.pane.press(keyboard.ESCAPE)
        elif "esc" in box[1]:
            self.spawn.pane.press(_INTERRUPT)
