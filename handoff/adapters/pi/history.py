"""Reading Pi's session files, in which an error may be followed by another try."""

from __future__ import annotations

import re
from dataclasses import replace
from itertools import takewhile

from handoff.adapters.base.history import Answer
from handoff.adapters.pi.program import PiProgram
from handoff.adapters.support.documents import read_json
from handoff.adapters.support.json_lines import rows_backwards
from handoff.adapters.support.pi.history import PiFamilyHistory
from handoff.adapters.support.transcripts import EntryKind

# Pi writes an error row for these, and then tries again: at once, or for a full context after it has compacted.
_PASSING = re.compile(
    r"429|50[0234]|overload|rate.?limit|too many|unavailable|(server|internal|provider.?returned).?error|connect"
    r"|network|time.? ?out|closed|websocket|fetch failed|reset before|hang up|ended without|http2|terminated"
    r"|retry delay|too (long|large)|context.?(length|window|size)|exceed|maximum prompt|reduce the length",
    re.I,
)


class PiHistory(PiFamilyHistory):
    """A Pi session's file."""

    program: PiProgram

    def answer(self, id: str, mark: int) -> Answer:
        """Return the answer, without an error that Pi will try again after.

        No event says that Pi has given up, so its tries are counted.
        """
        answer = super().answer(id, mark)
        if not _PASSING.search(answer.error):
            return answer
        retry = read_json(self.program.home / "settings.json").get("retry", {})
        if retry is None or not retry.get("enabled", True):
            return answer
        entries = (entry for row in rows_backwards(self.require_transcript(id), mark) for entry in self.entries(row))
        failures = len(list(takewhile(lambda entry: entry.kind is EntryKind.ERROR, entries)))
        return answer if failures > retry.get("maxRetries", 3) else replace(answer, error="", passing=answer.error)
