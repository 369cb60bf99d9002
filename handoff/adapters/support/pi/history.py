"""Finding and reading session files in Pi's format, which OMP uses too."""

from __future__ import annotations

import re
from pathlib import Path

from handoff.adapters.base import presence
from handoff.adapters.support.json_lines import Row, text_of
from handoff.adapters.support.pi.program import PiFamilyProgram
from handoff.adapters.support.transcripts import Entry, EntryKind, TranscriptHistory, entries_of


class PiFamilyHistory(TranscriptHistory):
    """What the histories of Pi and OMP have in common."""

    program: PiFamilyProgram
    result_mark = b'"role":"toolResult"'
    failure_mark = re.compile(rb'"isError":true')

    def session_files(self, pattern: str) -> list[Path]:
        """List the session files whose names match the pattern, the newest first."""
        found = (
            Path(self.program.one_folder).glob(pattern)
            if self.program.one_folder
            else self.program.sessions.glob(f"*/{pattern}")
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

    def failures_in(self, row: Row) -> dict[str, str]:
        message = row.get("message")
        has_failed = isinstance(message, dict) and message.get("role") == "toolResult" and message.get("isError")
        return {message.get("toolCallId", ""): text_of(message.get("content"))} if message and has_failed else {}

    def typed_in(self, row: Row) -> str:
        message = row.get("message", {})
        if message.get("role") == "bashExecution":
            return f"!{message.get('command')}"
        return text_of(message.get("content")) if message.get("role") == "user" else ""
