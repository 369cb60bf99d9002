"""`handoff back` and `handoff cancel`."""

from __future__ import annotations

import time
from collections.abc import Iterator

from handoff.cli.commands import target
from handoff.cli.commands.status import show
from handoff.cli.render import conversation, handoffs, lines, terminal
from handoff.core.errors import Failure, Notice
from handoff.core.states import AT_REST, OVER, Phase
from handoff.core.status import View
from handoff.core.text import one_line, some
from handoff.laptop.handoffs import selection, workers
from handoff.laptop.inbound import begin as returning
from handoff.laptop.remote import cancel as cancelling
from handoff.laptop.remote import follow, takeover
from handoff.store.laptop_journal import LaptopJournal

# How long they watch a workstation that does not answer. The worker goes on trying.
_PATIENCE_SECONDS = 5.0
_NOT_REVOKED = Notice(
    "still_fenced",
    "The agent may be running there, so the session stays fenced here until the workstation answers.",
    "`handoff cancel ID --force` frees it now, at the risk that both machines run it until they next meet.",
)
_NOT_RELEASED = Notice(
    "still_fenced",
    "The work is verified here. The session stays fenced until the workstation says that its agent has ended.",
    "That goes on by itself. `handoff cancel ID --force` applies the work now.",
)


def _patiently(journal: LaptopJournal, ids: list[str], phase: Phase, notice: Notice) -> Iterator[list[View]]:
    """Follow, but give up on handoffs that are in `phase` with the workstation out of reach."""
    since = None
    for views in follow.follow(journal, ids, ask_first=False):
        waiting = [view for view in views if view.handoff.phase not in AT_REST]
        unanswered = [
            view for view in waiting if view.handoff.phase is phase and (view.progress.trouble or view.handoff.obstacle)
        ]
        since = (since or time.monotonic()) if unanswered and len(unanswered) == len(waiting) else None
        if since and (
            time.monotonic() - since > _PATIENCE_SECONDS or all(view.handoff.obstacle for view in unanswered)
        ):
            for view in unanswered:
                cause = view.handoff.obstacle or view.progress.trouble or notice
                if cause.code != "taken_over":
                    hint = notice.hint.replace("ID", view.handoff.id)
                    view.handoff.obstacle = Notice(notice.code, f"{cause.message} {notice.message}", hint)
                    view.progress.trouble = None
            yield views
            return
        yield views


def cancel(id: str, force: bool, as_json: bool) -> int:
    target.require_laptop(id, "cancel")
    journal = workers.open_journal()
    if (known := takeover.recorded(journal, id)) is None:
        terminal.say([] if as_json else ["No workstation has that handoff. The session is free on this laptop."])
        return 0
    handoff = cancelling.begin(journal, known.id, force)
    (view,) = show(_patiently(journal, [handoff.id], Phase.REVOKING, _NOT_REVOKED), as_json)
    if view.handoff.phase is Phase.ENDED and view.handoff.pending and view.handoff.granted:
        (view,) = follow.ask(journal, [handoff.id])
        if as_json:
            print(lines.as_json(view))
    if not as_json:
        terminal.say(handoffs.notices(view) + handoffs.result(view))
        if view.handoff.phase is Phase.ENDED:
            kept = f" What it did on {handoff.workstation} is kept: `handoff back {handoff.id}` fetches it."
            terminal.say(terminal.paragraph("The session is free on this laptop." + kept * handoff.granted, indent=0))
    return 0 if view.handoff.phase in OVER else 1


def back(id: str | None, everything: bool, now: bool, as_json: bool) -> int:
    if not everything:
        target.require_laptop(id, "back")
    journal = workers.open_journal()
    if id is not None and takeover.recorded(journal, id) is None:
        hint = "The session is free: go on with it here."
        raise Failure("nothing_to_bring", f"No workstation has handoff {id}.", hint)
    wanted = journal.unfinished() if everything else [selection.the_one(journal, id)]
    if not wanted:
        terminal.say([] if as_json else ["No session is away."])
        return 0
    refused: dict[str, Notice] = {}
    for handoff in wanted:
        try:
            returning.begin(journal, handoff.id, now)
        except Failure as failure:
            if not everything:
                raise
            refused[handoff.id] = failure.notice
    views = show(_patiently(journal, [handoff.id for handoff in wanted], Phase.RELEASING, _NOT_RELEASED), as_json)
    for view in [] if as_json else views:
        view.handoff.obstacle = refused.get(view.handoff.id, view.handoff.obstacle)
        terminal.say(handoffs.headed(view, handoffs.notices(view) + handoffs.result(view), views))
    return 0 if all(view.handoff.phase is Phase.RETURNED for view in views) else 1


def dry_run(id: str | None, everything: bool, as_json: bool) -> int:
    from handoff.laptop.inbound import dry_run

    journal, code = workers.open_journal(), 0
    for handoff in journal.unfinished() if everything else [selection.the_one(journal, id)]:
        found = dry_run.of(handoff)
        code |= bool(found.overlaps)
        if as_json:
            lines.emit(
                {"id": handoff.id, **vars(found.summary), "combined": found.combined, "overlaps": found.overlaps}
            )
            continue
        shown = [terminal.cell(f"{handoff.id}  {handoff.spec.title}", "bold", terminal.console().width - 1)]
        shown += conversation.summary(found.summary, handoff.workstation)
        if found.combined:
            shown += terminal.paragraph(f"Both sides changed {some(found.combined, 20)}, which can be combined.")
        if found.overlaps:
            shown += terminal.paragraph("The work would land beside your checkout, because:")
            shown += [line for overlap in found.overlaps for line in terminal.paragraph(overlap, "  ", 4)]
        else:
            shown += terminal.paragraph("Nothing overlaps: the work would land in your checkout.")
        terminal.say(shown)
    return code


def fetch_leftovers(id: str | None, as_json: bool) -> int:
    folder = returning.fetch_leftovers(selection.the_one(workers.open_journal(), id))
    if as_json:
        lines.emit({"leftovers": str(folder)})
    else:
        print(f"Fetched into {one_line(str(folder))}.")
    return 0
