"""Reading a session's history from the tables of opencode 1.x."""

from __future__ import annotations

import json
from collections.abc import Iterator
from typing import Any

from handoff.adapters.base import presence
from handoff.adapters.base.history import Answer, LogRecord
from handoff.adapters.support.opencode import tool_parts
from handoff.adapters.support.opencode.history import SharedHistory
from handoff.core.conversation import LogEntry, LogKind

TODO_COLUMNS = "session_id, content, status, priority, position, time_created, time_updated"


class OpenCodeHistory(SharedHistory):
    """The messages of a session and their parts. A mark is the time of a message, in milliseconds."""

    session_table = "session"
    message_table = "message"
    history_table = "part"
    output_folder = "tool-output"
    after_mark = "time_created > ?2"

    def comparable(self, id: str) -> Iterator[Any]:
        for message, data in self.rows("SELECT id, data FROM message WHERE session_id = ? ORDER BY id", id):
            info = json.loads(data)
            yield [message, info["role"], info.get("parentID"), info["time"]["created"], info.get("summary") is True]
        for part, message, data in self.rows(
            "SELECT id, message_id, data FROM part WHERE session_id = ? ORDER BY id", id
        ):
            info = json.loads(data)
            state = info.get("state", {})
            attached = [attachment.get("url") for attachment in state.get("attachments", [])]
            yield [
                part,
                message,
                attached,
                *(info.get(key) for key in ("type", "text", "url", "tool", "callID", "prompt")),
            ]
            yield [state.get(key) for key in ("status", "input", "output", "error")]
        yield from self.rows(f"SELECT {TODO_COLUMNS} FROM todo WHERE session_id = ? ORDER BY position", id)

    def mark(self, id: str) -> int:
        return next(
            (newest or 0 for (newest,) in self.rows("SELECT max(time_created) FROM message WHERE session_id = ?", id)),
            0,
        )

    def answer(self, id: str, mark: int) -> Answer:
        query = """SELECT json_extract(part.data, '$.text'),
                          iif(json_extract(part.data, '$.type') = 'tool',
                              json_extract(part.data, '$.state.status') != 'pending',
                              json_extract(message.data, '$.finish') IN ('stop', 'length')
                              AND json_extract(message.data, '$.time.completed')
                              AND json_extract(message.data, '$.summary') IS NULL)
                          AND json_extract(message.data, '$.error') IS NULL
                   FROM message JOIN part ON part.message_id = message.id
                   WHERE message.session_id = ? AND message.time_created > ?
                     AND json_extract(message.data, '$.role') = 'assistant'
                     AND coalesce(json_extract(message.data, '$.error.name'), '') IN ('', 'MessageAbortedError')
                     AND (json_extract(part.data, '$.type') = 'tool'
                          OR json_extract(part.data, '$.type') = 'text'
                             AND trim(json_extract(part.data, '$.text')) != '')
                   ORDER BY message.time_created DESC, part.id DESC LIMIT 50"""
        # Read first: an answer that ends between the two queries must not look empty.
        over = self._last_answer(id, mark).get("finish") == "stop"
        parts = list(self.rows(query, id, mark))
        answer = Answer(
            bool(parts), next((text for text, _ in parts if text), ""), finished=any(end for _, end in parts)
        )
        return self.with_errors(id, answer, over)

    def log(self, id: str, mark: int) -> Iterator[LogRecord]:
        query = """SELECT id, time_created, data,
                          time_created < (SELECT max(time_created) FROM message WHERE session_id = ?1)
                   FROM message WHERE session_id = ?1 AND time_created > ?2 ORDER BY time_created, id"""
        parts = """SELECT iif(json_extract(data, '$.state.metadata.exit'), data,
                              json_remove(data, '$.state.output', '$.state.metadata', '$.state.attachments'))
                   FROM part WHERE message_id = ? AND json_extract(data, '$.type') IN ('text', 'tool') ORDER BY id"""
        for message, created, data, followed in self.rows(query, id, mark):
            info = json.loads(data)
            # A prompt's parts are written after it, and a step's error may be.
            over = "completed" in info["time"] or (followed and not (info["role"] != "user" and self._is_busy(id)))
            found = [json.loads(part) for (part,) in self.rows(parts, message)]
            entries = [entry for entry in _shown(info, found, over, created / 1000) if entry.text.strip()]
            yield LogRecord(entries, created if over else None)

    def _is_busy(self, id: str) -> bool:
        return presence.state(self.program.name, [id]).busy

    def _last_answer(self, id: str, mark: int) -> dict[str, Any]:
        query = "SELECT data FROM message WHERE session_id = ? AND time_created > ? ORDER BY time_created DESC LIMIT 1"
        return next((dict(json.loads(data)) for (data,) in self.rows(query, id, mark)), {})

    def is_compacting(self, id: str) -> bool:
        last = self._last_answer(id, 0)
        return last.get("summary") is True and "completed" not in last["time"]

    def typed(self, id: str, mark: int) -> list[str]:
        query = """SELECT iif(json_extract(message.data, '$.role') = 'user', json_extract(part.data, '$.text'), NULL)
                   FROM message JOIN part ON part.message_id = message.id
                   WHERE message.session_id = ? AND message.time_created > ?
                     AND json_extract(part.data, '$.synthetic') IS NULL ORDER BY part.id"""
        return [text for (text,) in self.rows(query, id, mark) if text]


def _shown(message: dict[str, Any], parts: list[dict[str, Any]], over: bool, time: float) -> Iterator[LogEntry]:
    """Yield what a message adds to the log, up to the first part that is still being written."""
    for part in () if message.get("summary") is True else parts:
        if message["role"] == "user":
            yield LogEntry(LogKind.PROMPT, "" if part.get("synthetic") else part["text"], time)
        elif not over and (part.get("state", {}).get("status") == "pending" or "end" not in part.get("time", ["end"])):
            return
        elif part["type"] == "tool":
            yield tool_parts.call(part, time)
        else:
            yield LogEntry(LogKind.ANSWER, part["text"], time)
    error = message.get("error")
    if error and error["name"] != "MessageAbortedError":
        yield LogEntry(LogKind.ERROR, error.get("data", {}).get("message") or error["name"], time)
    # Last, and only now: those who follow the log count the entries of a message that is not over.
    yield from tool_parts.failures(parts, time) if over else ()
