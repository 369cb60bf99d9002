"""Reading what a session has asked of its tools, for any agent, and without what the tools answered."""

from __future__ import annotations

from collections.abc import Iterator

from handoff.adapters.base.history import History
from handoff.adapters.support.json_lines import rows, tool_line
from handoff.adapters.support.transcripts import EntryKind, TranscriptHistory, entries_of
from handoff.core.conversation import LogKind

# A line of the log that is longer than this may have been cut short.
_WHOLE_BELOW = 250
# So much of its start tells one call from another.
_START = 100


def _subject(line: str) -> str:
    return line.partition(": ")[2]


def _in_further_files(history: History, session: str) -> Iterator[str]:
    """Yield a line for each call of the subagents that have no id of their own, only a file beside the session's."""
    if not isinstance(history, TranscriptHistory):
        return
    for path in set(history.history_files(session).values()).difference(history.segments(session)):
        for row in rows(path) if path.suffix == ".jsonl" else []:
            if isinstance(message := row.get("message"), dict):
                yield from (entry.text for entry in entries_of(message.get("content")) if entry.kind is EntryKind.CALL)


def of(history: History, session: str) -> list[str]:
    """List the command, the path or the patch of each tool call of the session and of its subagents."""
    entries = (entry for id in history.family(session) for record in history.log(id, 0) for entry in record.entries)
    lines = [entry.text for entry in entries if entry.kind is LogKind.TOOL]
    calls = [_subject(line) for line in (*lines, *_in_further_files(history, session))]
    if starts := {call[:_START] for call in calls if len(call) > _WHOLE_BELOW}:
        long = (text for text in history.texts(session, "") if len(text) > _WHOLE_BELOW)
        calls += [text for text in long if _subject(tool_line("tool", text))[:_START] in starts]
    return calls
