"""`handoff status`, and following handoffs to a verdict.

rich is loaded only for what a person reads: a script that polls with --json does not pay for it.
"""

from __future__ import annotations

import json
import sys
from collections.abc import Iterable

from handoff.cli.render import lines
from handoff.core import status
from handoff.core.status import View
from handoff.laptop import caller, follow, workers
from handoff.laptop.commands.status import survey
from handoff.store.laptop_journal import LaptopJournal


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
    ids = [] if id is None else [journal.get(id).id]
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


def window(ids: list[str]) -> None:
    from handoff.cli.render import banner, terminal

    terminal.say(banner.banner(to_verdict(workers.open_journal(), ids, as_json=False) == 0))
    terminal.ask("Press Enter to close this window.")
