"""`handoff prepare`: put a session on standby, or with --stop take it off."""

from dataclasses import dataclass
from typing import Annotated

from rich.text import Text
from typer import Option

from handoff.cli.render import handoffs, lines
from handoff.cli.render.terminal import paragraph, say
from handoff.cli.support import asking, watching
from handoff.cli.support.choosing import choose
from handoff.cli.support.options import (
    AskAgain,
    Json,
    SessionName,
    To,
    With,
    Without,
)
from handoff.core import lookup
from handoff.core.laptop_record import Handoff
from handoff.core.phases import Phase
from handoff.core.text import duration
from handoff.laptop.handoffs import workers
from handoff.laptop.outbound.begin import StartOptions
from handoff.laptop.remote import follow
from handoff.laptop.standby import control
from handoff.sessions import further_folders
from handoff.store import settings
from handoff.store.laptop_journal import LaptopJournal

EXAMPLES = ["prepare", "prepare --stop"]


@dataclass
class Options:
    session: SessionName = None
    to: To = None
    folders: With = None
    without: Without = None
    ask_again: AskAgain = False
    stop: Annotated[bool, Option("--stop", help="End the standby, and delete its copy there.")] = False
    as_json: Json = False


def run(options: Options) -> int:
    """Begin or end the standby."""
    journal = workers.open_journal()
    return _stop(journal, options) if options.stop else _prepare(journal, options)


def _prepare(journal: LaptopJournal, options: Options) -> int:
    """Begin the standbys, and wait until each is up to date."""
    start_options = StartOptions(
        options.to, without=options.without or [], folders=further_folders.checked(options.folders)
    )
    start_options.questions = asking.questions(options.ask_again, options.as_json)
    ids = [control.prepare(journal, session, start_options).id for session in choose(options.session, options.as_json)]
    asking.say_if_unasked(start_options.questions)
    views = watching.show(follow.follow(journal, ids), options.as_json)
    if not options.as_json:
        for view in views:
            notices = handoffs.notices(view, watching.news(view))
            say(handoffs.headed(view, notices + _what_standby_means(view.handoff), views))
    return 0 if all(view.handoff.phase is Phase.STANDBY for view in views) else 1


def _what_standby_means(handoff: Handoff) -> list[Text]:
    if handoff.phase is not Phase.STANDBY:
        return []
    idle = duration(settings.load().at(handoff.workstation).standby_seconds)
    return paragraph(
        f"On standby on {handoff.workstation}. The session stays here, so it is not safe to close until "
        f"`handoff start` says so. Standby ends then, with `handoff prepare --stop`, or after {idle} idle.",
        indent=0,
    )


def _stop(journal: LaptopJournal, options: Options) -> int:
    """End the named standby. With none named, end those of this folder, or else all."""
    standbys = journal.standbys()
    if options.session is None:
        chosen = lookup.from_here(standbys) or standbys
    else:
        chosen = lookup.matching(standbys, options.session)
    for standby in chosen:
        journal.record_stopped(standby.id)
    ended = control.stop(journal, chosen)
    if options.as_json:
        lines.changes([list(map(follow.view, ended))], lines.as_json)
    elif not ended:
        say(paragraph("No such session is on standby."))
    else:
        for handoff in ended:
            say(paragraph(f"Stopped the standby of {handoff.spec.title or handoff.spec.session}."))
    return 0
