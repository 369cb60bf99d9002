"""Sessions as a table, and as a choice."""

from __future__ import annotations

import sys
import time

from rich.text import Text

from handoff.cli.render import lines, terminal
from handoff.cli.render.terminal import PathCell, cell
from handoff.core.errors import Failure
from handoff.core.records import Handoff
from handoff.core.session import Session
from handoff.core.states import Phase
from handoff.core.status import behind
from handoff.core.text import duration
from handoff.laptop.handoffs import workers
from handoff.laptop.remote import follow
from handoff.laptop.sessions import discovery
from handoff.system import dirs


def _shortest_ids(found: list[Session]) -> list[str]:
    """`start` takes the start of an id."""
    length = next((n for n in range(12, 40) if len({session.id[:n] for session in found}) == len(found)), 40)
    return [session.id if not sys.stdout.isatty() else session.id[:length] for session in found]


def _table(found: list[Session], firsts: list[str], heading: str, away: dict[str, Handoff]) -> list[Text]:
    def doing(session: Session) -> str:
        if session.id in away and away[session.id].phase is Phase.STANDBY:
            return f"standby, {lines.lag(follow.view(away[session.id]))}"
        if session.id in away:
            return f"on {away[session.id].workstation}"
        return (
            session.state.activity.replace("_", " ")
            if session.state.live
            else f"{duration(time.time() - session.updated)} ago"
        )

    rows: list[list[Text | PathCell]] = [
        [
            cell(first),
            cell(s.agent),
            cell(s.title),
            PathCell(dirs.short(s.cwd)),
            cell(doing(s), "green" if s.state.live else "dim"),
        ]
        for first, s in zip(firsts, found, strict=True)
    ]
    return terminal.table([heading, "AGENT", "TITLE", "FOLDER", "ACTIVITY"], rows, ["TITLE", "FOLDER"])


def show_sessions(as_json: bool) -> None:
    journal = workers.open_journal()
    away = {handoff.spec.session: handoff for handoff in journal.unfinished() + journal.standbys()}
    found = discovery.recent(30)
    if not as_json:
        terminal.say(_table(found, _shortest_ids(found), "SESSION", away) if found else ["No sessions yet."])
        return
    for session in found:
        fields = {"agent": session.agent, "session": session.id, "title": session.title, "cwd": session.cwd}
        state = {"activity": session.state.activity, "detail": session.state.detail, "live": session.state.live}
        view = follow.view(away[session.id]) if session.id in away else None
        standby = view and view.handoff.phase is Phase.STANDBY
        lines.emit(
            {
                **fields,
                **state,
                "updated": session.updated,
                "handoff": view.handoff.id if view and not standby else None,
                "standby": {"id": view.handoff.id, "behind": behind(view, time.time())} if view and standby else None,
            }
        )


def pick(found: list[Session]) -> list[Session]:
    numbers = [str(number + 1) for number in range(len(found))]
    terminal.say(_table(found, numbers, "#", {}))
    while True:
        picked = terminal.ask("Hand off which? Numbers, or Enter for none: ").replace(",", " ").split()
        if not picked:
            raise Failure("ambiguous_session", "No session was chosen.", "Run `handoff start` again, or name one.")
        if set(picked) <= set(numbers):
            return [found[int(number) - 1] for number in dict.fromkeys(picked)]
