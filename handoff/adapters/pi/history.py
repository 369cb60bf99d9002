"""Reading Pi's session files, in which an error may be followed by another try."""

from __future__ import annotations

import re
from dataclasses import replace
from itertools import takewhile

from handoff.adapters.base import presence
from handoff.adapters.base.history import Answer
from handoff.adapters.pi.program import PiProgram
from handoff.adapters.support.documents import read_json
from handoff.adapters.support.json_lines import rows_backwards
from handoff.adapters.support.pi.history import PiFamilyHistory
from handoff.adapters.support.transcripts import EntryKind
from handoff.core import model_errors
from handoff.core.model_errors import Cause

# Pi tries again after these too: at once, or for a full context after it has compacted.
_ALSO_RETRIED = re.compile(
    r"429|rate.?limit|too many|provider.?returned.?error|closed|websocket|reset before|ended without|http2"
    r"|retry delay|too (long|large)|context.?(length|window|size)|exceed|maximum prompt|reduce the length",
    re.I,
)


class PiHistory(PiFamilyHistory):
    """A Pi session's file."""

    program: PiProgram

    def answer(self, id: str, mark: int) -> Answer:
        """Return the answer, without an error that Pi will try again after.

        Pi says when it has given up. Its early releases do not, so until then the tries are counted.
        """
        answer = super().answer(id, mark)
        if not answer.error:
            return answer
        settled = {record.get("settled") for record in presence.open_records(self.program.name, [id])}
        if "aborted" in settled:
            # The user has stopped its tries.
            return replace(answer, error="")
        is_retried = model_errors.cause_of(answer.error) is Cause.PASSING or _ALSO_RETRIED.search(answer.error)
        if "ended" in settled or not is_retried:
            return answer
        retry = read_json(self.program.home / "settings.json").get("retry", {})
        if retry is None or not retry.get("enabled", True):
            return answer
        entries = (entry for row in rows_backwards(self.require_transcript(id), mark) for entry in self.entries(row))
        failures = len(list(takewhile(lambda entry: entry.kind is EntryKind.ERROR, entries)))
        return answer if failures > retry.get("maxRetries", 3) else replace(answer, error="", passing=answer.error)
