"""Finding and reading a Copilot CLI session's history: a folder, with a file of events in it."""

from __future__ import annotations

import re
from dataclasses import replace
from pathlib import Path

from handoff.adapters.base.history import Answer
from handoff.adapters.copilot.program import CopilotProgram
from handoff.adapters.support.json_lines import Row, rows_backwards, tool_line
from handoff.adapters.support.transcripts import Entry, EntryKind, TranscriptHistory, time_of
from handoff.core import model_errors
from handoff.core.model_errors import Cause
from handoff.system import files

EVENTS = "events.jsonl"
WORKSPACE = "workspace.yaml"
# Locks, and the copies for undoing edits, which name this machine's files.
_STAYS = re.compile(r"inuse\..*|\.[^/]*\.lock|rewind-[\w-]*snapshots/.*|[^/]*-shm")
_TRIES = 3
# By an error's type. It is "query" for whatever else the model's server has said.
_CAUSES = {
    "quota": Cause.LIMIT,
    "rate_limit": Cause.LIMIT,
    "authentication": Cause.SIGNED_OUT,
    "policy": Cause.OTHER,
    "context_limit": Cause.OTHER,
}


class CopilotHistory(TranscriptHistory):
    """The folder and events of a Copilot CLI session."""

    program: CopilotProgram
    result_mark = b'{"type":"tool.execution_complete"'
    failure_mark = re.compile(rb'"success":false|"exitCode":[^0]|with exit code [^0]')

    def transcript(self, id: str) -> Path | None:
        path = self.program.sessions / id / EVENTS
        return path if re.fullmatch(r"[\w-]+", id) and path.is_file() else None

    def outputs(self, id: str) -> Path | None:
        return self.program.sessions / id

    def history_files(self, id: str) -> dict[str, Path]:
        found = files.below(self.program.sessions / id) if self.transcript(id) else {}
        return {name: path for name, path in found.items() if not _STAYS.fullmatch(name)}

    def last(self, id: str, *kinds: str) -> Row:
        """Return the data of the session's own newest event of these kinds, all of which start with `session.`."""
        found = rows_backwards(self.require_transcript(id), containing='{"type":"session.')
        return next((row["data"] for row in found if row.get("type") in kinds and "agentId" not in row), {})

    def read_row(self, row: Row) -> list[Entry]:
        kind = None if "agentId" in row else row.get("type")
        data = row.get("data", {})
        if kind == "session.error":
            text = f"{data.get('statusCode') or ''} {data.get('message')}".strip()
            return [Entry(EntryKind.ERROR, text, cause=_CAUSES.get(data.get("errorType")))]
        if kind != "assistant.message":
            return []
        # It is written only once the response is whole. An empty one is followed by an error.
        said = [Entry(EntryKind.TEXT, data["content"])] if data.get("content", "").strip() else []
        calls = [
            Entry(EntryKind.CALL, tool_line(each["name"], each.get("arguments")), call=each.get("toolCallId", ""))
            for each in data.get("toolRequests", [])
        ]
        if not said and not calls:
            return []
        return [*said, *calls, Entry(EntryKind.STEP_END if calls else EntryKind.TURN_END)]

    def failures_in(self, row: Row) -> dict[str, str]:
        if row.get("type") != "tool.execution_complete" or "agentId" in row:
            return {}
        data = row["data"]
        output = (data.get("result") or {}).get("content") or (data.get("error") or {}).get("message", "")
        # A command that ran counts as a success, whatever its exit code.
        has_exit_code = data.get("shellExecution", {}).get("exitCode") or re.search(r"exit code [^0]\d*>$", output)
        return {data["toolCallId"]: output} if has_exit_code or not data.get("success", True) else {}

    def typed_in(self, row: Row) -> str:
        kind = None if "agentId" in row else row.get("type")
        data = row.get("data", {})
        if kind == "tool.user_requested":
            return f"!{data.get('arguments', {}).get('command')}"
        is_typed = kind == "user.message" and data.get("source", "user") == "user"
        return str(data.get("content", "")) if is_typed and not data.get("isAutopilotContinuation") else ""

    def failed_tries(self, id: str, mark: int = 0) -> list[tuple[str, float]]:
        """List the error and time of each try of the request under way, the newest first."""
        found = []
        path = self.transcript(id)
        for row in rows_backwards(path, mark) if path else []:
            if row.get("type") == "hook.start" and row["data"].get("hookType") == "errorOccurred":
                found.append((row["data"]["input"]["error"]["message"], time_of(row)))
            elif row.get("type") != "hook.end":
                break
        return found

    def answer(self, id: str, mark: int) -> Answer:
        answer = super().answer(id, mark)
        tries = self.failed_tries(id, mark)
        if not tries:
            return answer
        error, at = tries[0]
        resets = model_errors.reset_time(error, at) if model_errors.is_limit(error) else 0
        return replace(answer, retrying=error, at=at, resets=resets) if resets or len(tries) >= _TRIES else answer
