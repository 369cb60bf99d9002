"""`handoff status`, and following handoffs to a verdict.

rich is loaded only for what a person reads: a script that polls with --json does not pay for it.
"""

from __future__ import annotations

import json
import sys
import time
from collections.abc import Iterable, Iterator
from dataclasses import replace

from handoff.cli.commands import target
from handoff.cli.render import lines
from handoff.core import status
from handoff.core.records import Handoff
from handoff.core.states import OWNS, Phase
from handoff.core.status import View
from handoff.laptop.handoffs import workers
from handoff.laptop.remote import follow
from handoff.laptop.remote.listing import survey
from handoff.laptop.sessions import caller
from handoff.store.laptop_journal import LaptopJournal
from handoff.workstation.local import endpoint


def show(updates: Iterable[list[View]], as_json: bool, as_table: bool = False) -> list[View]:
    """Gives the last update."""
    try:
        if as_json or not sys.stdout.isatty():
            return lines.changes(updates, lines.as_json if as_json else lines.as_text)
        from handoff.cli.render import handoffs, live, terminal

        if terminal.console().is_dumb_terminal:
            return lines.changes(updates, lines.as_text)
        return live.redraw(updates, handoffs.overview if as_table else handoffs.moving)
    except KeyboardInterrupt:
        print("\nStopped watching. It goes on: see `handoff status`.", file=sys.stderr)
        raise


def _exit_code(views: list[View]) -> int:
    return 0 if all(map(status.safe_to_close, views)) else 1


def to_verdict(journal: LaptopJournal, ids: list[str], as_json: bool) -> int:
    if as_json:
        return _exit_code(show(follow.follow(journal, ids), as_json))
    from handoff.cli.render import handoffs, terminal

    views = show(follow.follow(journal, ids), as_json)
    terminal.say(handoffs.verdict(views))
    return _exit_code(views)


def show_status(id: str | None, watching: bool, as_json: bool) -> int:
    journal = workers.open_journal()
    if id is not None and (one := target.hosted(id)):
        return _show_hosted([one], True, watching, as_json)
    if id is None and (here := endpoint.handoffs()) and not journal.unfinished():
        return _show_hosted(here, False, watching, as_json)
    ids = [] if id is None else [journal.find(id).id]
    if watching and ids:
        if caller.is_one_of(journal.get(ids[0]).spec.session):
            return _exit_code(show([follow.ask(journal, ids)], as_json))
        return to_verdict(journal, ids, as_json)
    if watching and not caller.inside_session():
        show(follow.follow_all(journal), as_json, as_table=True)
    views, unrecorded = (follow.ask(journal, ids), []) if ids else survey(journal)
    if as_json:
        for line in [*map(lines.as_json, views), *(json.dumps(status.public_unrecorded(each)) for each in unrecorded)]:
            print(line)
    elif not views and not unrecorded:
        print(status.NO_HANDOFFS)
    else:
        from handoff.cli.render import handoffs, terminal

        own = handoffs.details(views[0]) if ids else handoffs.overview(views) if views else []
        terminal.say(own + handoffs.unrecorded(unrecorded))
    return 0


def _show_hosted(here: list[Handoff], in_full: bool, watching: bool, as_json: bool) -> int:
    """On the workstation itself."""
    from handoff.cli.render import handoffs, terminal
    from handoff.core import messages

    local = endpoint.LocalEndpoint()

    def updates() -> Iterator[list[View]]:
        while True:
            reports = local.call(messages.Observe([each.id for each in here]))
            phases = {id: Phase.RUNNING if report.stage in OWNS else Phase.ENDED for id, report in reports.items()}
            yield [View(replace(each, phase=phases[each.id], report=reports[each.id]), hosted=True) for each in here]
            time.sleep(1)

    if watching and not caller.inside_session():
        show(updates(), as_json, as_table=True)
    views = next(updates())
    if as_json:
        lines.changes([views], lines.as_json)
    else:
        terminal.say(handoffs.details(views[0]) if in_full else handoffs.overview(views))
    return 0


def window(ids: list[str]) -> None:
    from handoff.cli.render import banner, terminal

    terminal.say(banner.banner(to_verdict(workers.open_journal(), ids, as_json=False) == 0))
    terminal.ask("Press Enter to close this window.")
