"""`handoff prepare`."""

from __future__ import annotations

from handoff.cli.commands import start, status
from handoff.cli.render import handoffs, lines, terminal
from handoff.core import lookup
from handoff.core.states import Phase
from handoff.core.text import duration
from handoff.laptop.handoffs import workers
from handoff.laptop.outbound.begin import StartOptions
from handoff.laptop.remote import follow
from handoff.laptop.standby import control as standbys
from handoff.link import shared_login
from handoff.store import settings, workstations


def prepare(query: str | None, to: str | None, without: list[str], as_json: bool) -> int:
    journal, options, ids = workers.open_journal(), StartOptions(to, without=without), []
    for session in start.choose(query, as_json):
        # The worker has no terminal in which to ask.
        shared_login.ensure(workstations.choose(options.workstation(session)))
        ids.append(standbys.prepare(journal, session, options).id)
    views = status.show(follow.follow(journal, ids), as_json)
    for view in [] if as_json else views:
        handoff, shown = view.handoff, handoffs.notices(view)
        if handoff.phase is Phase.STANDBY:
            idle = duration(settings.load().at(handoff.workstation).standby_seconds)
            shown += terminal.paragraph(
                f"On standby on {handoff.workstation}. The session stays here, so it is not safe to close until "
                f"`handoff start` says so. Standby ends then, with `handoff prepare --stop`, or after {idle} idle.",
                indent=0,
            )
        terminal.say(handoffs.headed(view, shown, views))
    return 0 if all(view.handoff.phase is Phase.STANDBY for view in views) else 1


def stop(query: str | None, as_json: bool) -> int:
    """With no session named: those of this folder, or else all."""
    journal = workers.open_journal()
    found = journal.standbys()
    here = lookup.from_here(found)
    ended = standbys.stop(journal, (here or found) if query is None else lookup.matching(found, query))
    if as_json:
        lines.changes([list(map(follow.view, ended))], lines.as_json)
    else:
        said = [f"Stopped the standby of {each.spec.title or each.spec.session}." for each in ended]
        terminal.say(line for text in said or ["No such session is on standby."] for line in terminal.paragraph(text))
    return 0
