"""The log's entries for the part of a message that is a tool call. Both opencodes store it in much the same way."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from handoff.adapters.support.json_lines import text_of, tool_line
from handoff.core.conversation import LogEntry, LogKind, failure


def call(part: dict[str, Any], time: float) -> LogEntry:
    """Return the entry for the call itself."""
    line = tool_line(part.get("tool") or part["name"], part["state"].get("input"))
    return LogEntry(LogKind.TOOL, line, time, call=part.get("callID") or part.get("id", ""))


def failures(parts: Iterable[dict[str, Any]], time: float) -> list[LogEntry]:
    """Return an entry for each of these parts that is a tool which failed."""
    found = []
    for part in (part for part in parts if part.get("type") == "tool"):
        state = part["state"]
        # A command that ran counts as completed, whatever its exit code.
        if state.get("status") == "error" or (state.get("metadata") or {}).get("exit"):
            error = state.get("error") or ""
            error = error.get("message", "") if isinstance(error, dict) else error
            made = call(part, time)
            found.append(
                failure(made.text, time, made.call, error or text_of(state.get("output") or state.get("content")))
            )
    return found
