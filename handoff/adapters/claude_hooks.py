"""Claude Code's hook events."""

from __future__ import annotations

import json
import os

from handoff.adapters import hook_events
from handoff.adapters.hook_events import ASKING, END, HOLD_SECONDS, PROMPT, START, TOOL, TOOLS_DONE, TURN_OVER

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from handoff.adapters.hook_events import Reply

EVENTS = {
    "SessionStart": START,
    "UserPromptSubmit": PROMPT,
    "PreToolUse": TOOL,
    "PermissionRequest": ASKING,
    "PostToolBatch": TOOLS_DONE,
    "Stop": TURN_OVER,
    "StopFailure": TURN_OVER,
    "SessionEnd": END,
}
TIMEOUTS = {event: HOLD_SECONDS if kind == ASKING else 60 for event, kind in EVENTS.items()}


class Dialect(hook_events.Dialect):
    events, command, containers = EVENTS, "/handoff", ("Task", "Agent")

    def pid(self) -> int:
        return int(os.environ["CLAUDE_PID"])

    def facts(self) -> dict[str, Any]:
        payload = self.payload
        if "agent_id" in payload:
            return {}
        found = {"permissions": payload.get("permission_mode"), "model": payload.get("model")}
        found |= {"effort": payload.get("effort", {}).get("level")}
        crons = payload.get("session_crons")
        scheduled = (
            {} if crons is None else {"scheduled": [f"a scheduled prompt: {cron.get('prompt')}" for cron in crons]}
        )
        return {key: value for key, value in found.items() if value} | scheduled

    def approve_tool(self) -> Reply:
        """This skips the ordinary prompt, and loses to a deny rule."""
        return self._specific(permissionDecision="allow")

    def stop(self, reason: str) -> Reply:
        if self.kind == ASKING:
            return self._specific(decision={"behavior": "deny", "message": reason, "interrupt": True})
        # On its own, `continue: false` still runs the tool.
        return {"continue": False, "stopReason": reason} | (self.refuse_tool(reason) if self.kind == TOOL else {})

    def still_asking(self) -> bool:
        """The dialog shows while the hook runs, so the hook can stay and withdraw it when a fence comes."""
        home = os.environ.get("CLAUDE_CONFIG_DIR") or os.path.expanduser("~/.claude")
        try:
            with open(f"{home}/sessions/{self.pid()}.json", "rb") as record:
                return bool(json.load(record).get("status") == "waiting")
        except (OSError, ValueError):
            return False
