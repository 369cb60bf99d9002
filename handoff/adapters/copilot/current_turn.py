"""What a Copilot CLI session is doing, from the end of its history. Its hooks name no call, and miss an interrupt."""

from __future__ import annotations

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from handoff.adapters.support.json_lines import Row, rows_backwards, tool_line
from handoff.adapters.support.transcripts import time_of
from handoff.core.conversation import Question
from handoff.core.session import Activity, SessionState

# Tools that only wait for a subagent, or for a command in the background.
_WAITING = ("task", "read_agent", "read_bash")
# Tools that wait for the user.
_ASKING = ("ask_user", "exit_plan_mode")
_BEGINNINGS = ("session.start", "session.resume", "abort")
_STEPS = ("user.message", "assistant.turn_start", "assistant.message", "session.error", "session.compaction_start")
_ROWS = 100
_BETWEEN_STEPS_SECONDS = 1


@dataclass
class Turn:
    """The state of a session's latest turn."""

    # The events of tool calls that have not ended, oldest first.
    calls: list[Row] = field(default_factory=list)
    # The events of permission prompts that have not been answered, oldest first.
    requests: list[Row] = field(default_factory=list)
    busy: bool = False
    # When the session last became busy or idle.
    since: float = 0.0

    def questions(self) -> list[Question]:
        """List the open permission prompts, oldest first."""
        return [Question(row["data"]["requestId"][:6], _asked(row["data"])) for row in self.requests]

    def state(self, pid: int) -> SessionState:
        """Return what the session is doing in the process with this pid."""
        if self.requests:
            return SessionState(Activity.WAITING_INPUT, self.questions()[0].text[:300], time_of(self.requests[0]), pid)
        for row in (row for row in self.calls if row["data"]["toolName"] not in _WAITING):
            name = row["data"]["toolName"]
            activity = Activity.WAITING_INPUT if name in _ASKING else Activity.RUNNING_TOOL
            return SessionState(activity, tool_line(name, row["data"].get("arguments")), time_of(row), pid)
        return SessionState(Activity.ACTIVE if self.busy or self.calls else Activity.IDLE, "", self.since, pid)


def _asked(data: Row) -> str:
    """Return the text of a permission prompt, with all that it asks for."""
    request = data["permissionRequest"]
    command = request.get("fullCommandText") or (request.get("toolArgs") or {}).get("command")
    if isinstance(command, str):
        return f"bash: {command}"
    fields = {name: value for name, value in request.items() if name not in ("kind", "toolCallId", "newFileContents")}
    return "\n".join([request.get("kind", ""), *(f"{name}: {value}" for name, value in fields.items() if value)])


def read(path: Path, opened: Callable[[], float]) -> Turn:
    """Return the latest turn, from the events at the end of a history.

    A second process may resume the session and quit, while the one that has had it since `opened` works on.
    """
    turn = Turn()
    # The ids of the calls and permission prompts that have ended.
    over: set[str] = set()
    # When the last step ended, if it has.
    ended = 0.0
    # Whether the last step has been found, which says if the session is busy.
    decided = False
    own_rows = 0
    # Rows before this time are not those of the process that has the session.
    floor = 0.0
    for row in rows_backwards(path):
        kind = row.get("type")
        data = row.get("data", {})
        own = "agentId" not in row
        # A subagent's hooks are written as the session's own.
        if own and not str(kind).startswith("hook."):
            own_rows += 1
        if own and (kind == "session.shutdown" or data.get("alreadyInUse")):
            floor = floor or opened()
        elif (kind in _BEGINNINGS and own) or own_rows > _ROWS or (floor and time_of(row) < floor):
            turn.since = turn.since or time_of(row)
            break
        # A resume writes a result for every call that has none yet.
        if kind == "tool.execution_complete" and data.get("interactionId") != "resume":
            over.add(data["toolCallId"])
        elif kind == "permission.completed":
            over.add(data["requestId"])
        elif kind == "tool.execution_start" and data["toolCallId"] not in over:
            turn.calls.insert(0, row)
        elif kind == "permission.requested" and data["requestId"] not in over and not data.get("resolvedByHook"):
            turn.requests.insert(0, row)
        elif kind in ("assistant.turn_end", "session.compaction_complete") and own and not decided:
            ended = ended or time_of(row)
        elif kind in _STEPS and own and not decided:
            # After a step with calls, the next one begins at once, unless a refusal has ended the turn.
            goes_on = bool(data.get("toolRequests")) and time.time() < ended + _BETWEEN_STEPS_SECONDS
            turn.busy = kind != "session.error" and (not ended or goes_on)
            turn.since = ended or time_of(row)
            decided = True
    return turn
