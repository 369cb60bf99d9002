"""`handoff back`: bring sessions and their work home."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from typer import BadParameter, Option

from handoff.cli.render import conversation, handoffs, lines, terminal
from handoff.cli.render.terminal import cell, paragraph, say
from handoff.cli.support import target, watching
from handoff.cli.support.options import (
    AwayId,
    Json,
    Now,
    refuse_both,
)
from handoff.core import lookup
from handoff.core.errors import Failure, Notice
from handoff.core.laptop_record import Handoff
from handoff.core.phases import Phase
from handoff.core.text import one_line, some
from handoff.laptop.handoffs import selection, workers
from handoff.laptop.inbound import dry_run, leftovers, moved_checkouts, reopening
from handoff.laptop.inbound.begin import begin_return
from handoff.laptop.remote import takeover, unrecorded
from handoff.store.laptop_journal import LaptopJournal
from handoff.system import dirs

EXAMPLES = ["back", "back k3f9x2 --resume", "back --all"]

_NOT_RELEASED = Notice(
    "still_fenced",
    "The work is verified here. The session stays fenced until the workstation says that its agent has ended.",
    "That goes on by itself. `handoff cancel ID --force` applies the work now.",
)


@dataclass
class Options:
    id: AwayId = None
    everything: Annotated[bool, Option("--all", help="Every session that is away.")] = False
    now: Now = False
    resume: Annotated[bool, Option("--resume", help="Then reopen the session: here, or in its editor.")] = False
    dry_run: Annotated[bool, Option("--dry-run", help="Show what would be combined or overlap. Stop nothing.")] = False
    leftovers: Annotated[bool, Option("--leftovers", help="Afterwards: fetch the files that stayed there.")] = False
    into: Annotated[
        str | None, Option("--into", metavar="FOLDER", help="Where the checkout is, if you have moved it.")
    ] = None
    as_json: Json = False

    def __post_init__(self) -> None:
        refuse_both(self.id, self.everything)
        if self.into and self.everything:
            raise BadParameter("--into is for one session")
        if self.resume and (self.everything or self.dry_run or self.leftovers):
            raise BadParameter("--resume opens one session, so it does not go with --all, --dry-run or --leftovers")


def run(options: Options) -> int:
    """Bring the sessions home, try that without stopping them, or fetch what one has left behind."""
    journal = workers.open_journal()
    away = journal.unfinished()
    if options.everything or not (lookup.matching(away, options.id) if options.id else away):
        unrecorded.look_for_rescues(journal)
    if options.dry_run:
        return _dry_run(journal, options)
    if options.leftovers:
        return _fetch_leftovers(journal, options)
    if options.resume:
        return _bring_home_and_reopen(journal, options)
    return _bring_home(journal, options)


def _bring_home_and_reopen(journal: LaptopJournal, options: Options) -> int:
    """Bring one session home and reopen it. With none away, the one that came home last is meant."""
    if options.id is None:
        last = None if journal.unfinished() else reopening.last_returned(journal)
        target.require_laptop(None, "back")
        options.id = (last or selection.the_one(journal, None)).id
    if code := _bring_home(journal, options):
        return code
    outcome = reopening.reopen(journal.find(options.id), terminal.is_interactive() and not options.as_json)
    if not options.as_json:
        say(paragraph(outcome, indent=0))
    return 0


def _chosen(journal: LaptopJournal, options: Options) -> list[Handoff]:
    """Return the handoffs that are meant, with their checkouts where those are now."""
    found = journal.unfinished() if options.everything else [selection.the_one(journal, options.id)]
    into = Path(options.into).expanduser().resolve() if options.into else None
    for handoff in found:
        for old, new in moved_checkouts.follow(journal, handoff, into).items():
            say(paragraph(f"{dirs.short(old)} is now {dirs.short(new)}."), stderr=options.as_json)
    return [journal.get(handoff.id) for handoff in found]


def _bring_home(journal: LaptopJournal, options: Options) -> int:
    if not options.everything:
        target.require_laptop(options.id, "back")
    if options.id is not None and takeover.find_or_take_over(journal, options.id) is None:
        hint = "The session is free: go on with it here."
        raise Failure("nothing_to_bring", f"No workstation has handoff {options.id}.", hint)
    ids = [handoff.id for handoff in _chosen(journal, options)]
    if not ids:
        if not options.as_json:
            say(["No session is away."])
        return 0
    refusals: dict[str, Notice] = {}
    for id in ids:
        try:
            begin_return(journal, id, options.now)
        except Failure as failure:
            # With --all, a session that cannot come home does not hold up the others.
            if not options.everything:
                raise
            refusals[id] = failure.notice
    views = watching.show(watching.follow_with_patience(journal, ids, Phase.RELEASING, _NOT_RELEASED), options.as_json)
    if not options.as_json:
        for view in views:
            view.handoff.obstacle = refusals.get(view.handoff.id, view.handoff.obstacle)
            say(handoffs.headed(view, handoffs.outcome(view), views))
    return 0 if all(view.handoff.phase is Phase.RETURNED for view in views) else 1


def _dry_run(journal: LaptopJournal, options: Options) -> int:
    """Show what `back` would do. The exit code is 1 if any work would land beside its checkout."""
    code = 0
    for handoff in _chosen(journal, options):
        trial = dry_run.try_return(handoff)
        if trial.overlaps:
            code = 1
        if options.as_json:
            lines.emit(
                {"id": handoff.id, **vars(trial.summary), "combined": trial.combined, "overlaps": trial.overlaps}
            )
        else:
            _show_trial(handoff, trial)
    return code


def _show_trial(handoff: Handoff, trial: dry_run.Trial) -> None:
    say([cell(f"{handoff.id}  {handoff.spec.title}", "bold", terminal.console().width - 1)])
    say(conversation.summary(trial.summary, handoff.workstation))
    if trial.combined:
        say(paragraph(f"Both sides changed {some(trial.combined, 20)}, which can be combined."))
    if not trial.overlaps:
        say(paragraph("Nothing overlaps: the work would land in your checkout."))
        return
    say(paragraph("The work would land beside your checkout, because:"))
    for overlap in trial.overlaps:
        say(paragraph(overlap, "  ", 4))


def _fetch_leftovers(journal: LaptopJournal, options: Options) -> int:
    folder = leftovers.fetch(selection.the_one(journal, options.id))
    if options.as_json:
        lines.emit({"leftovers": str(folder)})
    else:
        print(f"Fetched into {one_line(str(folder))}.")
    return 0
