"""Codex's hook events. No answer ends a turn: a fenced call is held, and the daemon is asked to interrupt."""

from __future__ import annotations

import os
import sys

from handoff.adapters import hook_events
from handoff.adapters.hook_events import ASKING, END, HOLD_SECONDS, PROMPT, START, TOOL, TOOLS_DONE, TURN_OVER
from handoff.system import birth

EVENTS = {
    "SessionStart": START,
    "UserPromptSubmit": PROMPT,
    "PreToolUse": TOOL,
    "PermissionRequest": ASKING,
    "PostToolUse": TOOLS_DONE,
    "Stop": TURN_OVER,
    "Interrupt": TURN_OVER,
    "SessionEnd": END,
}
# Codex allows the last two events no more than three seconds.
TIMEOUTS = dict.fromkeys(EVENTS, 60) | {"PreToolUse": HOLD_SECONDS, "Interrupt": 3, "SessionEnd": 3}


class Dialect(hook_events.Dialect):
    events, command = EVENTS, "$handoff"
    containers = ("spawn_agent", "wait_agent", "send_input", "resume_agent", "close_agent")

    def pid(self) -> int:
        """Codex is the nearest ancestor that is not a shell."""
        pid = os.getppid()
        while True:
            if sys.platform == "linux":
                with open(f"/proc/{pid}/comm") as name:
                    parent, program = birth.stat(pid)[1], name.read().strip()
            else:
                parent, program = birth.ps("-o", "ppid=,ucomm=", "-p", str(pid)).split(None, 1)
            if not program.strip().endswith("sh"):
                return pid
            pid = int(parent)
