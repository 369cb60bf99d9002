"""Sessions as a table."""

from __future__ import annotations

import time

from rich.text import Text

from handoff.cli.render import lines, terminal
from handoff.cli.render.terminal import PathCell, cell
from handoff.core.phases import Phase
from handoff.core.session import TERMINAL, Session
from handoff.core.status import View
from handoff.core.text import duration
from handoff.system import dirs


def table(sessions: list[Session], heading: str, labels: list[str], handoffs: dict[str, View]) -> list[Text]:
    """Return a row for each session, whose first column has its label. `handoffs` has the open ones by session."""
    # The column would only take room from the titles of a user who has no editor's session.
    shows_hosts = any(session.host != TERMINAL for session in sessions)
    rows: list[list[Text | PathCell]] = [
        [
            cell(label),
            cell(session.agent),
            *([cell(session.host)] if shows_hosts else []),
            cell(session.title),
            PathCell(dirs.short(session.cwd)),
            cell(_doing(session, handoffs.get(session.id)), "green" if session.state.live else "dim"),
        ]
        for label, session in zip(labels, sessions, strict=True)
    ]
    headings = [heading, "AGENT", *(["HOST"] if shows_hosts else []), "TITLE", "FOLDER", "ACTIVITY"]
    return terminal.table(headings, rows, ["TITLE", "FOLDER"])


def _doing(session: Session, view: View | None) -> str:
    if view and view.handoff.phase is Phase.STANDBY:
        return f"standby, {lines.lag(view)}"
    if view:
        return f"on {view.handoff.workstation}"
    if session.state.live:
        return session.state.activity.replace("_", " ")
    return f"{duration(time.time() - session.updated)} ago"
