"""`handoff sessions`: list the agents' recent sessions on this machine, or a workstation's own."""

import sys
import time
from collections import Counter
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Annotated

from typer import Option

from handoff.cli.render import lines
from handoff.cli.render import sessions as session_table
from handoff.cli.render.terminal import say
from handoff.cli.support import completion
from handoff.cli.support.options import (
    Json,
)
from handoff.core import messages, status
from handoff.core.overlay import with_paths
from handoff.core.phases import Phase
from handoff.core.session import Session
from handoff.core.status import View
from handoff.laptop.handoffs import workers
from handoff.laptop.remote import follow
from handoff.laptop.remote.client import RemoteEndpoint
from handoff.sessions import discovery

EXAMPLES = ["sessions", "sessions --on ws"]

_LISTED = 30
_ID_START = 13


@dataclass
class Options:
    on: Annotated[
        str | None,
        Option(
            "--on",
            metavar="NAME",
            help="List the sessions that began on this workstation.",
            autocompletion=completion.workstations,
        ),
    ] = None
    as_json: Json = False


def run(options: Options) -> int:
    """List the sessions, each with its open handoff if it has one."""
    journal = workers.open_journal()
    if options.on is None:
        views = follow.open_by_session(journal)
        sessions = discovery.recent(_LISTED)
    else:
        views = {}
        with closing(RemoteEndpoint(options.on)) as endpoint:
            listing = endpoint.call(messages.ListOwn(_LISTED))
        sessions = listing.sessions
        if not options.as_json:
            sessions = [replace(each, cwd=with_paths(each.cwd, {listing.home: "~"})) for each in sessions]
    if options.as_json:
        for session in sessions:
            lines.emit(_as_json(session, views.get(session.id)))
    elif sessions:
        say(session_table.table(sessions, "SESSION", _shortest_ids(sessions), views))
    else:
        say(["No sessions yet."])
    return 0


def _shortest_ids(sessions: list[Session]) -> list[str]:
    """Return as much of each id as `start` needs. A pipe gets them whole.

    A session that came home under a new id shares the start of its old one, so those two get their ends as well.
    """
    ids = [session.id for session in sessions]
    if not sys.stdout.isatty():
        return ids
    starts = Counter(id[:_ID_START] for id in ids)
    return [id[:_ID_START] if starts[id[:_ID_START]] == 1 else discovery.abridged(id) for id in ids]


def _as_json(session: Session, view: View | None) -> dict[str, object]:
    fields: dict[str, object] = {
        "agent": session.agent,
        "session": session.id,
        "host": session.host,
        "title": session.title,
        "cwd": session.cwd,
        "activity": session.state.activity,
        "detail": session.state.detail,
        "live": session.state.live,
        "updated": session.updated,
        "handoff": None,
        "standby": None,
    }
    if view and view.handoff.phase is Phase.STANDBY:
        fields["standby"] = {"id": view.handoff.id, "behind": status.behind(view, time.time())}
    elif view:
        fields["handoff"] = view.handoff.id
    return fields
