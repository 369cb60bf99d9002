"""`handoff status`: show how handoffs stand, on the laptop or on the workstation itself."""

import json
import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Annotated

from typer import Option

from handoff.cli.render import handoffs, lines
from handoff.cli.render.terminal import say
from handoff.cli.support import completion, target, watching
from handoff.cli.support.options import (
    Json,
    id_argument,
)
from handoff.core import messages, status
from handoff.core.laptop_record import Handoff, LastReport
from handoff.core.phases import OWNS, Phase
from handoff.core.records import Report
from handoff.core.status import View
from handoff.laptop.handoffs import workers
from handoff.laptop.remote import follow
from handoff.laptop.upkeep.listing import list_handoffs
from handoff.sessions import caller
from handoff.store.laptop_journal import LaptopJournal
from handoff.workstation.local.endpoint import LocalEndpoint, hosted_handoffs, standbys

EXAMPLES = ["status", "status k3f9x2 --watch"]


@dataclass
class Options:
    id: Annotated[
        str | None, id_argument("A handoff's id, or part of its title. Default: all.", completion.handoffs)
    ] = None
    watch: Annotated[bool, Option("--watch", help="Follow changes; with an ID, to its verdict.")] = False
    as_json: Json = False


def run(options: Options) -> int:
    """Show the named handoff, or all."""
    journal = workers.open_journal()
    if options.id is not None:
        copies = [view for view in standbys() if view.handoff.id == options.id and not journal.has(options.id)]
        if copies:
            return _show_standbys(copies, options)
        hosted = target.hosted(options.id)
        return _show_hosted([hosted], options) if hosted else _show_one(journal, journal.find(options.id), options)
    here = hosted_handoffs()
    copies = [view for view in standbys() if not journal.has(view.handoff.id)]
    if here and not journal.unfinished():
        _show_hosted(here, options)
    elif not copies or journal.unfinished() or journal.standbys():
        _show_all(journal, options)
    return _show_standbys(copies, options)


def _show_standbys(views: list[View], options: Options) -> int:
    """Show the copies that laptops keep on this machine."""
    if options.as_json:
        lines.changes([views], lines.as_json)
    else:
        say(handoffs.copies(views))
    return 0


def _show_one(journal: LaptopJournal, handoff: Handoff, options: Options) -> int:
    if options.watch and caller.is_one_of(handoff.spec.session):
        # The handoff waits for this very command to end, so it is shown only once.
        return watching.exit_code(watching.show([follow.ask(journal, [handoff.id])], options.as_json))
    if options.watch:
        return watching.to_verdict(journal, [handoff.id], options.as_json)
    (view,) = follow.ask(journal, [handoff.id])
    if options.as_json:
        print(lines.as_json(view))
    else:
        say(handoffs.details(view))
    return 0


def _show_all(journal: LaptopJournal, options: Options) -> int:
    # An agent would wait for ever for a command that watches.
    if options.watch and not caller.inside_session():
        watching.show(follow.follow_all(journal), options.as_json, as_table=True)
    views, unrecorded = list_handoffs(journal)
    if options.as_json:
        for view in views:
            print(lines.as_json(view))
        for handoff in unrecorded:
            print(json.dumps(status.public_unrecorded(handoff)))
    elif views or unrecorded:
        say(handoffs.overview(views) if views else [])
        say(handoffs.unrecorded(unrecorded))
    else:
        print(status.NO_HANDOFFS)
    return 0


def _show_hosted(here: list[Handoff], options: Options) -> int:
    """Show sessions that this machine runs for a laptop."""
    endpoint = LocalEndpoint()

    def updates() -> Iterator[list[View]]:
        while True:
            reports = endpoint.call(messages.Observe([handoff.id for handoff in here]))
            yield [_hosted_view(handoff, reports[handoff.id]) for handoff in here]
            time.sleep(1)

    if options.watch and not caller.inside_session():
        watching.show(updates(), options.as_json, as_table=True)
    views = next(updates())
    if options.as_json:
        lines.changes([views], lines.as_json)
    else:
        say(handoffs.overview(views) if options.id is None else handoffs.details(views[0]))
    return 0


def _hosted_view(handoff: Handoff, report: Report) -> View:
    phase = Phase.RUNNING if report.stage in OWNS else Phase.ENDED
    return View(replace(handoff, phase=phase, last_report=LastReport(report)), hosted=True)
