"""Reading a session's history from the tables of OpenCode 2."""

from __future__ import annotations

import json
from collections.abc import Iterator
from typing import Any

from handoff.adapters.base.history import Answer, LogRecord
from handoff.adapters.support.opencode import tool_parts
from handoff.adapters.support.opencode.history import SharedHistory
from handoff.core.conversation import LogEntry, LogKind

# The program's export leaves out a step that has not ended.
_FINISHED = """NOT (type = 'assistant' AND json_extract(data, '$.time.completed') IS NULL)
    AND NOT (type IN ('shell', 'compaction') AND json_extract(data, '$.status') IS 'running')"""


class OpenCode2History(SharedHistory):
    """The messages of a session. A mark is a count of messages."""

    session_table = "session_v2"
    output_folder = "shell"
    message_table = history_table = "session_message"
    after_mark = "id IN (SELECT id FROM session_message WHERE session_id = ?1 ORDER BY seq LIMIT -1 OFFSET ?2)"

    def comparable(self, id: str) -> Iterator[Any]:
        query = f"SELECT id, type, data FROM session_message WHERE session_id = ? AND {_FINISHED} ORDER BY seq"
        for message, kind, data in self.rows(query, id):
            info = json.loads(data)
            yield [message, kind, info.get("text"), info.get("summary"), info.get("files") or None]
            for part in info.get("content", []):
                state = part.get("state", {})
                yield [
                    part.get("type"),
                    part.get("text"),
                    part.get("name"),
                    *map(state.get, ("status", "input", "content")),
                ]

    def mark(self, id: str) -> int:
        """Return the number of messages, since an import numbers them anew.

        Those that were undone do not count: the next prompt deletes them.
        """
        query = """SELECT count(*) FROM session_message WHERE session_id = ?1 AND seq < coalesce(
                   (SELECT seq FROM session_message JOIN session_v2 ON session_v2.id = ?1
                    WHERE session_message.id = json_extract(revert, '$.messageID')), 9e18)"""
        return next((count for (count,) in self.rows(query, id)), 0)

    def _since(self, id: str, mark: int, *kinds: str) -> list[dict[str, Any]]:
        """List the latest messages of these kinds after the mark, newest first."""
        query = f"""SELECT data FROM session_message WHERE session_id = ?1 AND {self.after_mark}
                    AND type IN ({", ".join(map(repr, kinds))}) ORDER BY seq DESC LIMIT 50"""
        undone = any(self.rows("SELECT 1 FROM session_v2 WHERE id = ? AND revert IS NOT NULL", id))
        if undone and self.mark(id) <= mark:
            return []
        return [json.loads(data) for (data,) in self.rows(query, id, mark)]

    def _running_parts(self, condition: str, *values: object) -> list[dict[str, Any]]:
        """List the parts of steps under way. Before 2.2 there are none here, since they are in the step's own row."""
        if not any(self.rows("SELECT 1 FROM sqlite_master WHERE name = 'session_part'")):
            return []
        query = f"SELECT data FROM session_part WHERE session_id = ?1 AND {condition} ORDER BY rowid"
        return [json.loads(data) for (data,) in self.rows(query, *values)]

    def answer(self, id: str, mark: int) -> Answer:
        over = any(idle.get("outcome") == "succeeded" for idle in self._since(id, mark, "idle"))
        steps = [step for step in self._since(id, mark, "assistant") if not step.get("error")]
        since = f"message_id IN (SELECT id FROM session_message WHERE session_id = ?1 AND {self.after_mark})"
        parts = self._running_parts(since, id, mark) if steps else []
        parts += [part for step in steps for part in reversed(step.get("content", []))]
        texts = [part["text"] for part in parts if part.get("type") == "text" and part.get("text", "").strip()]
        calls = [part["state"]["status"] for part in parts if part.get("type") == "tool"]
        finished = (over and bool(texts)) or any(status not in ("pending", "streaming") for status in calls)
        return self.with_errors(id, Answer(bool(texts or calls), next(iter(texts), ""), finished=finished), over)

    def log(self, id: str, mark: int) -> Iterator[LogRecord]:
        query = (
            f"""SELECT id, type, data FROM session_message WHERE session_id = ?1 AND {self.after_mark} ORDER BY seq"""
        )
        for number, (message, kind, data) in enumerate(self.rows(query, id, mark), mark + 1):
            info = json.loads(data)
            over = kind != "assistant" or "completed" in info["time"] or number < self.mark(id)
            if kind == "assistant" and not info.get("content"):
                info["content"] = self._running_parts("message_id = ?2", id, message)
            entries = [entry for entry in _shown(kind, info, over) if entry.text.strip()]
            yield LogRecord(entries, number if over else None)

    def is_compacting(self, id: str) -> bool:
        return any(each.get("status") == "running" for each in self._since(id, 0, "compaction")[:1])

    def typed(self, id: str, mark: int) -> list[str]:
        return [
            each.get("text") or f"!{each.get('command')}" for each in reversed(self._since(id, mark, "user", "shell"))
        ]


def _shown(kind: str, message: dict[str, Any], over: bool) -> Iterator[LogEntry]:
    """Yield what a message adds to the log. For a step under way, that is up to its last whole call."""
    time = message["time"]["created"] / 1000
    if kind in ("user", "shell"):
        yield LogEntry(LogKind.PROMPT, message.get("text") or f"!{message.get('command')}", time)
    parts = list(message.get("content", [])) if kind == "assistant" else []
    while parts and not over and parts[-1].get("state", {}).get("status", "pending") in ("pending", "streaming"):
        parts.pop()
    for part in parts:
        if part.get("type") == "tool":
            yield tool_parts.call(part, time)
        elif part.get("type") == "text":
            yield LogEntry(LogKind.ANSWER, part["text"], time)
    yield from tool_parts.failures(parts, time) if over else ()
    if over and (error := message.get("error")) and error.get("type") != "aborted":
        yield LogEntry(LogKind.ERROR, error.get("message", "error"), time)
