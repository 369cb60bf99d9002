"""Reading Claude Code's hook events, and replying to them. Loaded on every tool call, so it imports little."""

from __future__ import annotations

import json
import os
import re
import time

from handoff.adapters.base.info import RUN_VARIABLE
from handoff.adapters.support import hook_events
from handoff.adapters.support.hook_events import (
    ASKING,
    CHANGED,
    END,
    HOLD_SECONDS,
    NUDGE,
    PROMPT,
    START,
    TOOL,
    TOOLS_DONE,
    TURN_OVER,
)
from handoff.store import board

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from handoff.adapters.support.hook_events import Reply
    from handoff.system.process_table import Table

EVENTS = {
    "SessionStart": START,
    "UserPromptSubmit": PROMPT,
    "PreToolUse": TOOL,
    "PermissionRequest": ASKING,
    "PostToolBatch": TOOLS_DONE,
    "Stop": TURN_OVER,
    "StopFailure": TURN_OVER,
    "SessionEnd": END,
    "PostModelSwitch": CHANGED,
    "ConfigChange": NUDGE,
    "FileChanged": NUDGE,
}
TIMEOUTS = {event: HOLD_SECONDS if kind == ASKING else 60 for event, kind in EVENTS.items()}


def continued_in(id: str, successor: str) -> dict[str, Any]:
    """Return the row with which /bg says that a session goes on under another id.

    `--continue` and the picker pass over a transcript that ends in it.
    """
    now = time.strftime("%Y-%m-%dT%H:%M:%S.000Z", time.gmtime())
    return {"type": "continued-in", "timestamp": now, "sessionId": id, "continuedInSessionId": successor}


def _read(path: str) -> dict[str, Any]:
    try:
        with open(path, "rb") as file:
            return dict(json.load(file))
    except (OSError, ValueError):
        return {}


class ClaudeDialect(hook_events.Dialect):
    """One hook event of Claude Code."""

    events = EVENTS
    command = "/handoff"
    containers = ("Task", "Agent")
    stays_with_question = True

    def pid(self) -> int:
        return int(os.environ["CLAUDE_PID"])

    def facts(self) -> dict[str, Any]:
        payload = self.payload
        if "agent_id" in payload:
            return {}
        found = {
            "copied": payload.get("source") == "fork",
            "permissions": payload.get("permission_mode"),
            "model": payload.get("to_model") or payload.get("model"),
            "mode_at": time.time() if "permission_mode" in payload else None,
            "watching": self._watches_for_nudge(),
            "launch": self.launch(),
            "effort": payload.get("effort", {}).get("level"),
        }
        # What this event does not say keeps its value in the record.
        found = {key: value for key, value in found.items() if value}
        if payload.get("session_crons") is not None:
            found["scheduled"] = [f"a scheduled prompt: {cron.get('prompt')}" for cron in payload["session_crons"]]
        return found

    def typed(self) -> str:
        return re.sub(r"(?s)<(ide_\w+)>.*?</\1>", "", self.prompt).strip()

    def host(self, table: Table) -> str:
        from handoff.adapters.claude import hosts

        return hosts.host_of(table, self.pid())

    def _watches_for_nudge(self) -> bool:
        return self.kind == START and RUN_VARIABLE not in os.environ

    def started(self, context: str) -> Reply | None:
        """Return the reply to a start, which on the laptop also has Claude Code watch the file of our nudge.

        Claude Code notices a file that it watches three times as fast as a change to its settings.
        """
        if not self._watches_for_nudge():
            return super().started(context)
        signal = board.path(board.SIGNALS, "claude", f"{self.session}.nudge")
        os.makedirs(os.path.dirname(signal), 0o700, exist_ok=True)
        return self._specific(watchPaths=[signal], **({"additionalContext": context} if context else {}))

    def approve_tool(self) -> Reply:
        """Return the reply that skips the ordinary permission prompt. A deny rule still wins."""
        return self._specific(permissionDecision="allow")

    def stop(self, reason: str) -> Reply:
        if self.kind == ASKING:
            return self._specific(decision={"behavior": "deny", "message": reason, "interrupt": True})
        # On its own, `continue: false` still runs the tool.
        return {"continue": False, "stopReason": reason} | (self.refuse_tool(reason) if self.kind == TOOL else {})

    def question(self) -> str:
        """Return the text of the permission prompt, or nothing for the two tools that ask for more than a yes."""
        return "" if self.tool in ("AskUserQuestion", "ExitPlanMode") else super().question()

    def answered(self, yes: bool) -> Reply:
        no = {"behavior": "deny", "message": "The user said no."}
        return self._specific(decision={"behavior": "allow"} if yes else no)

    def still_asking(self) -> bool:
        """Return whether the dialog is still open.

        The dialog shows while the hook runs, so the hook can stay and withdraw it when a fence comes.
        """
        return self._process().get("status") == "waiting"

    def _process(self) -> dict[str, Any]:
        """Return Claude Code's own record of this process."""
        home = os.environ.get("CLAUDE_CONFIG_DIR") or os.path.expanduser("~/.claude")
        return _read(f"{home}/sessions/{self.pid()}.json")

    def origin(self, record: dict[str, Any]) -> tuple[str, float] | None:
        """Return the session that this one is a copy of, and when the copy was made.

        No event names it. /bg and /fork keep it with their job, and during /branch the process still has it.
        """
        if not record.get("copied"):
            return None
        job = _read(f"{os.environ['CLAUDE_JOB_DIR']}/state.json") if "CLAUDE_JOB_DIR" in os.environ else {}
        from_job = [job.get("forkParentSessionId"), job.get("movedFromSessionId")]
        named = [*from_job, self._process().get("sessionId"), self._resumed()]
        if self.kind == TOOL and not any(from_job):
            named.append(self._copied_from())
        origin = next((id for id in named if id and id != self.session), "")
        return (origin, record["started"]) if origin or self.kind == TOOL else None

    def _resumed(self) -> str | None:
        """Return the id that the process was given with --resume, if any."""
        from handoff.system.process_table import native, options

        given = options(native().argv(self.pid()))
        words = [part for word in given for part in (word.split("=", 1) if word.startswith("--resume=") else [word])]
        ids = [words[at + 1] for at in range(len(words) - 1) if words[at] in ("--resume", "-r")]
        return next((id for id in ids if len(id) == len(self.session)), None)

    def _copied_from(self) -> str | None:
        """Return the origin that the copied rows name, waiting briefly for them.

        After `--continue --fork-session` nothing else names it, and they are written about now.
        """
        path = self.payload["transcript_path"]
        deadline = time.monotonic() + 1.5
        while time.monotonic() < deadline:
            if os.path.exists(path):
                with open(path, "rb") as rows:
                    copied = [row for row in rows if b'"requestSessionId"' in row and row.endswith(b"\n")]
                if copied:
                    return str(json.loads(copied[-1]).get("requestSessionId", ""))
            time.sleep(0.05)
        return None

    def running_subagents(self) -> list[str] | None:
        return [task.get("id") for task in self.payload.get("background_tasks", [])]

    def end_superseded(self, successor: str, program: str) -> None:
        if os.path.exists(self.payload["transcript_path"]):
            with open(self.payload["transcript_path"], "a") as rows:
                rows.write(json.dumps(continued_in(self.session, successor), separators=(",", ":")) + "\n")
