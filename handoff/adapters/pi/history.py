"""Pi's session files."""

from __future__ import annotations

import re
from dataclasses import replace
from itertools import takewhile
from pathlib import Path

from handoff.adapters import presence
from handoff.adapters.base import Answer
from handoff.adapters.pi.program import PiProgram
from handoff.adapters.support.folders import read_json
from handoff.adapters.support.rows import Row, rows_backwards, text_of
from handoff.adapters.support.transcripts import Entry, EntryKind, TranscriptHistory, entries_of

# Pi writes an error row for these, and then tries again: at once, or for a full context after it has compacted.
_PASSING = re.compile(
    r"429|50[0234]|overload|rate.?limit|too many|unavailable|(server|internal|provider.?returned).?error|connect"
    r"|network|time.? ?out|closed|websocket|fetch failed|reset before|hang up|ended without|http2|terminated"
    r"|retry delay|too (long|large)|context.?(length|window|size)|exceed|maximum prompt|reduce the length",
    re.I,
)


class PiHistory(TranscriptHistory):
    program: PiProgram
    result_mark = b'"role":"toolResult"'

    def session_files(self, pattern: str) -> list[Path]:
        found = (
            Path(self.program.one_folder).glob(pattern)
            if self.program.one_folder
            else self.program.home.glob(f"sessions/*/{pattern}")
        )
        return sorted(found, key=lambda path: path.stat().st_mtime, reverse=True)

    def transcript(self, id: str) -> Path | None:
        if not re.fullmatch(r"[\w-]+", id):
            return None
        named = presence.latest(self.program.name, id, "file")
        return next(iter(self.session_files(f"*_{id}.jsonl")), Path(named) if named and Path(named).exists() else None)

    def history_files(self, id: str) -> dict[str, Path]:
        path = self.transcript(id)
        return {path.name: path} if path else {}

    def read_row(self, row: Row) -> list[Entry]:
        message = row.get("message", {})
        if message.get("role") != "assistant" or message.get("stopReason") == "aborted":
            return []
        if message.get("stopReason") == "error":
            return [Entry(EntryKind.ERROR, message.get("errorMessage", "error"))]
        entries = entries_of(message.get("content"))
        calls = any(entry.kind is EntryKind.CALL for entry in entries)
        return [*entries, Entry(EntryKind.STEP_END if calls else EntryKind.TURN_END)]

    def typed_in(self, row: Row) -> str:
        message = row.get("message", {})
        if message.get("role") == "bashExecution":
            return f"!{message.get('command')}"
        return text_of(message.get("content")) if message.get("role") == "user" else ""

    def answer(self, id: str, mark: int) -> Answer:
        """No event says that Pi has given up, so count its tries."""
        answer = super().answer(id, mark)
        retry = (
            read_json(self.program.home / "settings.json").get("retry", {}) if _PASSING.search(answer.error) else None
        )
        if retry is None or not retry.get("enabled", True):
            return answer
        entries = (entry for row in rows_backwards(self.require_transcript(id), mark) for entry in self.entries(row))
        failures = len(list(takewhile(lambda entry: entry.kind is EntryKind.ERROR, entries)))
        return answer if failures > retry.get("maxRetries", 3) else replace(answer, error="", passing=answer.error)
