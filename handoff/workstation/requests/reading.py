"""Requests that show what the session has said and changed. They only read."""

from __future__ import annotations

from handoff.core import messages
from handoff.core.conversation import LogEntry, with_failures
from handoff.core.errors import Failure
from handoff.core.phases import OWNS
from handoff.workstation.session import work_diff
from handoff.workstation.session.hosted import HostedHandoff

_PAGE_CHARACTERS = 1_000_000
# The key in a cursor that counts handoff's own notes, in place of a session's id.
_NOTES = ""


def log(hosted: HostedHandoff, request: messages.ReadLog) -> messages.LogPage:
    """Return the next page of the conversation, with handoff's own notes in their places."""
    record = hosted.record()
    cursor = dict(request.cursor)
    more = False
    if record.stage not in OWNS:
        return messages.LogPage([], cursor, more=False, over=True)
    entries: list[LogEntry] = []
    for session in hosted.sessions():
        mark, given = cursor.get(session, [hosted.mark_of_arrival(session), 0])
        found, cursor[session], more = _read(hosted, session, mark, given)
        found = with_failures(found)
        # A copy of the session begins with all of its history.
        entries += [entry for entry in found if session == hosted.spec().session or entry.time > hosted.arrival_time()]
        if more:
            break
    told = cursor.get(_NOTES, [0])[0]
    notes = [note for note in record.night.notes[told:] if not more or (entries and note.time < entries[-1].time)]
    cursor[_NOTES] = [told + len(notes)]
    return messages.LogPage(sorted(entries + notes, key=lambda entry: entry.time), cursor, more, over=False)


def _read(hosted: HostedHandoff, session: str, mark: int, given: int) -> tuple[list[LogEntry], list[int], bool]:
    """Return a session's new entries, the cursor after them, and whether the page was full."""
    found: list[LogEntry] = []
    room = _PAGE_CHARACTERS
    for entries, end in hosted.agent.history.log(session, mark):
        found += entries[given:]
        if end is None:
            return found, [mark, max(given, len(entries))], False
        mark = end
        given = 0
        room -= sum(len(entry.text) + len(entry.output) + 50 for entry in entries)
        if room < 0:
            break
    return found, [mark, given], room < 0


def diff(hosted: HostedHandoff, request: messages.Diff) -> str:
    """Return the changes since the handoff."""
    if not hosted.has_work():
        raise Failure("not_away", f"The workstation has no work of {hosted.id}.", "`handoff status` says where it is.")
    return work_diff.diff(hosted, request.stat_width, request.paths)
