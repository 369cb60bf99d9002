"""The tables of OpenCode 2."""

from __future__ import annotations

import json
from collections.abc import Iterator
from typing import Any

from handoff.adapters.base import Answer
from handoff.adapters.support.opencode.history import SharedHistory

# The program's export leaves out a step that has not ended.
_FINISHED = """NOT (type = 'assistant' AND json_extract(data, '$.time.completed') IS NULL)
    AND NOT (type IN ('shell', 'compaction') AND json_extract(data, '$.status') IS 'running')"""


class OpenCode2History(SharedHistory):
    session_table, output_folder = "session_v2", "shell"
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
        """A count, since an import numbers the messages anew. The next prompt deletes those that were undone."""
        query = """SELECT count(*) FROM session_message WHERE session_id = ?1 AND seq < coalesce(
                   (SELECT seq FROM session_message JOIN session_v2 ON session_v2.id = ?1
                    WHERE session_message.id = json_extract(revert, '$.messageID')), 9e18)"""
        return next((count for (count,) in self.rows(query, id)), 0)

    def _since(self, id: str, mark: int, *kinds: str) -> list[dict[str, Any]]:
        """Newest first."""
        query = f"""SELECT data FROM session_message WHERE session_id = ?1 AND {self.after_mark}
                    AND type IN ({", ".join(map(repr, kinds))}) ORDER BY seq DESC LIMIT 50"""
        undone = any(self.rows("SELECT 1 FROM session_v2 WHERE id = ? AND revert IS NOT NULL", id))
        if undone and self.mark(id) <= mark:
            return []
        return [json.loads(data) for (data,) in self.rows(query, id, mark)]

    def answer(self, id: str, mark: int) -> Answer:
        over = any(idle.get("outcome") == "succeeded" for idle in self._since(id, mark, "idle"))
        steps = [step for step in self._since(id, mark, "assistant") if not step.get("error")]
        running = f"""SELECT data FROM session_part WHERE session_id = ?1 AND message_id IN
                      (SELECT id FROM session_message WHERE session_id = ?1 AND {self.after_mark})"""
        parts = [json.loads(data) for (data,) in self.rows(running, id, mark)] if steps else []
        parts += [part for step in steps for part in reversed(step.get("content", []))]
        texts = [part["text"] for part in parts if part.get("type") == "text" and part.get("text", "").strip()]
        calls = [part["state"]["status"] for part in parts if part.get("type") == "tool"]
        finished = (over and bool(texts)) or any(status not in ("pending", "streaming") for status in calls)
        return self.with_errors(id, Answer(bool(texts or calls), next(iter(texts), ""), finished=finished), over)

    def is_compacting(self, id: str) -> bool:
        return any(each.get("status") == "running" for each in self._since(id, 0, "compaction")[:1])

    def typed(self, id: str, mark: int) -> list[str]:
        return [
            each.get("text") or f"!{each.get('command')}" for each in reversed(self._since(id, mark, "user", "shell"))
        ]
