"""Following handoffs to a verdict: `status`, `cancel`, `back` and the progress window."""

from __future__ import annotations

import json
import sys
import time
from collections.abc import Iterable, Iterator

from handoff.cli import live, render, style
from handoff.core import status
from handoff.core.errors import Failure, Notice
from handoff.core.states import AT_REST, Phase
from handoff.core.status import View
from handoff.core.text import one_line
from handoff.flow import caller, watch, workers
from handoff.store.journal import Journal

# How long `cancel` and `back` watch a workstation that does not answer. The worker goes on trying.
_PATIENCE_SECONDS = 5.0


def _follow(updates: Iterable[list[View]], as_json: bool) -> list[View]:
    try:
        return live.show(updates, as_json)
    except KeyboardInterrupt:
        print("\nStopped watching. It goes on: see `handoff status`.", file=sys.stderr)
        raise


def to_verdict(journal: Journal, ids: list[str], as_json: bool) -> int:
    views = _follow(watch.follow(journal, ids), as_json)
    if not as_json:
        live.say(render.verdict(views))
    return 0 if all(status.safe_to_close(view) for view in views) else 1


def show_status(id: str | None, watching: bool, as_json: bool) -> int:
    journal = workers.open_journal()
    ids = watch.overview(journal) if id is None else [journal.get(id).id]
    if watching and id is not None and caller.is_one_of(journal.get(id).visit.session):
        (view,) = live.show([watch.ask(journal, ids)], as_json)
        return 0 if status.safe_to_close(view) else 1
    if watching and (id is not None or not caller.inside_session()):
        if id is not None:
            return to_verdict(journal, ids, as_json)
        live.show(watch.follow_all(journal), as_json, render.overview)
    views, unrecorded = watch.survey(journal) if id is None else (watch.ask(journal, ids), [])
    if as_json:
        live.show([views], as_json)
        live.say(json.dumps(status.public_unrecorded(handoff)) for handoff in unrecorded)
    elif id is None:
        live.say((render.overview(views) if views or not unrecorded else []) + render.unrecorded(unrecorded))
    else:
        live.say(render.details(views[0]))
    return 0


def _patiently(journal: Journal, ids: list[str], phase: Phase, notice: Notice) -> Iterator[list[View]]:
    """Follow, but give up on handoffs that are in `phase` with the workstation out of reach."""
    since = None
    for views in watch.follow(journal, ids, ask_first=False):
        waiting = [view for view in views if view.handoff.phase not in AT_REST]
        unanswered = [
            view for view in waiting if view.handoff.phase is phase and (view.progress.trouble or view.handoff.setback)
        ]
        since = (since or time.monotonic()) if unanswered and len(unanswered) == len(waiting) else None
        if since and (time.monotonic() - since > _PATIENCE_SECONDS or all(view.handoff.setback for view in unanswered)):
            for view in unanswered:
                cause = view.handoff.setback or view.progress.trouble or notice
                if cause.code == "taken_over":
                    continue
                hint = notice.hint.replace("ID", view.handoff.id)
                view.handoff.setback, view.progress.trouble = (
                    Notice(notice.code, f"{cause.message} {notice.message}", hint),
                    None,
                )
            yield views
            return
        yield views


def cancel(id: str, force: bool, as_json: bool) -> int:
    from handoff.flow import orders

    journal = workers.open_journal()
    unreachable = Notice(
        "still_fenced",
        "The agent may be running there, so the session stays fenced here until the workstation answers.",
        "`handoff cancel ID --force` frees it now, at the risk that both machines run it until they next meet.",
    )
    if (known := orders.recorded(journal, id)) is None:
        live.say([] if as_json else ["No workstation has that handoff. The session is free on this laptop."])
        return 0
    handoff = orders.cancel(journal, known.id, force)
    (view,) = _follow(_patiently(journal, [handoff.id], Phase.REVOKING, unreachable), as_json)
    if view.handoff.phase is Phase.ENDED and view.handoff.owes and view.handoff.granted:
        (view,) = live.show([watch.ask(journal, [handoff.id])], as_json, lambda _: [])
    over = view.handoff.phase in (Phase.ENDED, Phase.RETURNED)
    if not as_json:
        live.say(render.notices(view) + render.homecoming(view))
        if view.handoff.phase is Phase.ENDED:
            text = "The session is free on this laptop."
            if handoff.granted:
                text += f" What it did on {handoff.workstation} is kept: `handoff back {handoff.id}` fetches it."
            print(style.wrapped(text, rest=""))
    return 0 if over else 1


def back(id: str | None, everything: bool, now: bool, leftovers: bool, as_json: bool) -> int:
    from handoff.flow import orders

    journal = workers.open_journal()
    if leftovers:
        folder = orders.fetch_leftovers(orders.the_one(journal, id))
        if as_json:
            live.emit({"leftovers": str(folder)})
        else:
            print(f"Fetched into {one_line(str(folder))}.")
        return 0
    unreachable = Notice(
        "still_fenced",
        "The work is verified here. The session stays fenced until the workstation says that its agent has ended.",
        "That goes on by itself. `handoff cancel ID --force` applies the work now.",
    )
    if id is not None and orders.recorded(journal, id) is None:
        raise Failure(
            "nothing_to_bring", f"No workstation has handoff {id}.", "The session is free: go on with it here."
        )
    wanted = journal.unfinished() if everything else [orders.the_one(journal, id)]
    if not wanted:
        if not as_json:
            print("No session is away.")
        return 0
    refused: dict[str, Notice] = {}
    for handoff in wanted:
        try:
            orders.back(journal, handoff.id, now)
        except Failure as failure:
            if not everything:
                raise
            refused[handoff.id] = failure.notice
    views = _follow(_patiently(journal, [handoff.id for handoff in wanted], Phase.RELEASING, unreachable), as_json)
    if not as_json:
        for view in views:
            view.handoff.setback = refused.get(view.handoff.id, view.handoff.setback)
            live.say(render.headed(view, render.notices(view) + render.homecoming(view), views))
    return 0 if all(view.handoff.phase is Phase.RETURNED for view in views) else 1


def window(ids: list[str]) -> None:
    from handoff.cli.banner import banner

    journal = workers.open_journal()
    views = _follow(watch.follow(journal, ids), as_json=False)
    live.say([*render.verdict(views), *banner(all(status.safe_to_close(view) for view in views))])
    live.ask("Press Enter to close this window.")
