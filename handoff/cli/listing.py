"""Sessions as a table, and as a choice."""

from __future__ import annotations

import sys
import time

from handoff.cli import live, style
from handoff.core.errors import Failure
from handoff.core.records import Handoff
from handoff.core.session import Session
from handoff.core.text import duration
from handoff.flow import sessions, workers
from handoff.system import dirs


def _shortest_ids(found: list[Session]) -> list[str]:
    """`start` takes the start of an id."""
    length = next((n for n in range(12, 40) if len({session.id[:n] for session in found}) == len(found)), 40)
    return [session.id if not sys.stdout.isatty() else session.id[:length] for session in found]


def _table(found: list[Session], firsts: list[str], heading: str, away: dict[str, Handoff]) -> list[str]:
    def doing(session: Session) -> str:
        if session.id in away:
            return f"on {away[session.id].workstation}"
        return (
            session.pulse.activity.replace("_", " ")
            if session.pulse.live
            else f"{duration(time.time() - session.updated)} ago"
        )

    rows = [[first, s.agent, s.title, dirs.short(s.cwd), doing(s)] for first, s in zip(firsts, found, strict=True)]
    colours = [style.GREEN if session.pulse.live else style.DIM for session in found]
    return style.table([heading, "AGENT", "TITLE", "FOLDER", "ACTIVITY"], rows, {2: False, 3: True}, colours)


def show_sessions(as_json: bool) -> None:
    away = {handoff.visit.session: handoff for handoff in workers.open_journal().unfinished()}
    found = sessions.recent(30)
    if not as_json:
        live.say(_table(found, _shortest_ids(found), "SESSION", away) if found else ["No sessions yet."])
        return
    for session in found:
        fields = {"agent": session.agent, "session": session.id, "title": session.title, "cwd": session.cwd}
        state = {"activity": session.pulse.activity, "detail": session.pulse.detail, "live": session.pulse.live}
        live.emit(
            {
                **fields,
                **state,
                "updated": session.updated,
                "handoff": away[session.id].id if session.id in away else None,
            }
        )


def choose(query: str | None, as_json: bool) -> list[Session]:
    try:
        return [sessions.choose(query)]
    except sessions.Ambiguous as ambiguous:
        if as_json or not (sys.stdin.isatty() and sys.stdout.isatty()):
            raise
        found = ambiguous.candidates[:15]
    numbers = [str(number + 1) for number in range(len(found))]
    live.say(_table(found, numbers, "#", {}))
    while True:
        picked = live.ask("Hand off which? Numbers, or Enter for none: ").replace(",", " ").split()
        if not picked:
            raise Failure("ambiguous_session", "No session was chosen.", "Run `handoff start` again, or name one.")
        if set(picked) <= set(numbers):
            return [found[int(number) - 1] for number in dict.fromkeys(picked)]
