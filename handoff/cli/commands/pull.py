"""`handoff pull`: bring home a session that began on the workstation."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from handoff.cli.render import handoffs, lines, terminal
from handoff.cli.render.terminal import paragraph, say
from handoff.cli.support import completion, second_chance, watching
from handoff.cli.support.options import Json, Now, Without
from handoff.core.laptop_record import Handoff
from handoff.core.phases import Phase
from handoff.laptop.handoffs import workers
from handoff.laptop.pull.begin import LimitsLack, PullOptions, begin_pull
from handoff.laptop.remote import follow
from handoff.store import waivers
from handoff.store.laptop_journal import LaptopJournal

EXAMPLES = ["sessions --on ws", "pull 'login redirect'", "pull 7c1e --from ws --into ~/code/app"]


@dataclass
class Options:
    session: Annotated[str, Argument(help="An id there, its start, or part of a title.", show_default=False)]
    workstation: Annotated[
        str | None,
        Option(
            "--from",
            metavar="NAME",
            help="The workstation, if there are several.",
            autocompletion=completion.workstations,
        ),
    ] = None
    into: Annotated[
        Path | None, Option("--into", metavar="FOLDER", help="Your clone of its repo, or a new folder.")
    ] = None
    now: Now = False
    without: Without = None
    as_json: Json = False


def run(options: Options) -> int:
    """Pull the session, and follow that until the session is here or the workstation has kept it."""
    journal = workers.open_journal()
    handoff = _begin(journal, options)
    (view,) = watching.show(follow.follow(journal, [handoff.id], ask_first=False), options.as_json)
    if view.handoff.pending:
        view = follow.once_told(journal, handoff.id)
        if options.as_json:
            print(lines.as_json(view))
    if not options.as_json:
        say(handoffs.outcome(view))
        if view.handoff.phase is Phase.ENDED:
            say(paragraph(f"The session is still on {handoff.workstation}.", indent=0))
    return 0 if view.handoff.phase is Phase.RETURNED else 1


def _begin(journal: LaptopJournal, options: Options) -> Handoff:
    """Begin the pull. In a terminal, the user may waive the limits that it is refused for."""
    into = options.into.expanduser().resolve() if options.into else None
    wanted = PullOptions(options.session, options.workstation, into, options.now, options.without or [])
    try:
        return begin_pull(journal, wanted)
    except LimitsLack as refusal:
        if options.as_json or not second_chance.can_ask_user():
            raise
        say(paragraph(refusal.notice.message, indent=0))
        for name, limits in refusal.by_name.items():
            say(paragraph(f"Go on without {name}, now and until it changes?", indent=0))
            if terminal.ask("[y/N] ").lower() not in ("y", "yes"):
                raise
            for limit in limits:
                waivers.add(name, limit.digest)
    return begin_pull(journal, wanted)
