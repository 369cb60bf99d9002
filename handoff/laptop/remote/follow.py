"""Reading how handoffs stand. Nothing here decides anything: closing a watcher changes nothing."""

from __future__ import annotations

import time
from collections.abc import Iterator
from typing import TYPE_CHECKING

from handoff.core.errors import Failure, Notice
from handoff.core.records import Handoff
from handoff.core.states import AT_REST, Phase
from handoff.core.status import View
from handoff.laptop.handoffs import progress, workers
from handoff.store.laptop_journal import LaptopJournal

if TYPE_CHECKING:
    from handoff.laptop.remote.status_poll import Inquiry

_REVIVE_SECONDS = 1.0
_ASK_SECONDS = 0.7


def view(handoff: Handoff, stale: bool = False) -> View:
    shown = progress.read(handoff.id)
    if handoff.phase in AT_REST:
        shown.step, shown.trouble, shown.advice = "", None, None
    older = progress.read(handoff.id, "older") if handoff.owes_commits and handoff.phase is Phase.RUNNING else None
    return View(handoff, shown, stale or shown.trouble is not None, older)


def _has_settled(view: View) -> bool:
    is_level = view.handoff.phase is Phase.STANDBY and not view.progress.behind and view.progress.level
    return bool(is_level) or view.handoff.phase in AT_REST or stuck(view.handoff)


def _needs_asking(handoff: Handoff) -> bool:
    # The end of a standby is not worth a wait for the workstation, which also gives it up by itself.
    return handoff.phase is Phase.RUNNING or (handoff.pending is not None and not handoff.spec.standby)


def _inquiry(journal: LaptopJournal) -> Inquiry:
    from handoff.laptop.remote.status_poll import Inquiry

    return Inquiry(journal)


def _fence_problem(handoff: Handoff) -> Notice | None:
    # With nothing away, `status` loads no adapter.
    from handoff.laptop.sessions import fence_health

    return fence_health.problem(handoff)


def ask(journal: LaptopJournal, ids: list[str], inquiry: Inquiry | None = None) -> list[View]:
    """With the workstations' answers of now, where they can be had."""
    handoffs = [journal.get(id) for id in ids]
    stale: dict[str, Failure] = {}
    unfenced = {handoff.id: _fence_problem(handoff) for handoff in handoffs if handoff.phase is Phase.RUNNING}
    if asked := [handoff for handoff in handoffs if _needs_asking(handoff)]:
        with inquiry or _inquiry(journal) as asking:
            stale = asking.refresh(asked)
    views = [view(journal.get(id), id in stale) for id in ids]
    for each in views:
        if each.handoff.phase is Phase.RUNNING:
            each.unfenced = unfenced.get(each.handoff.id)
        if each.handoff.id in stale:
            each.progress.trouble = stale[each.handoff.id].notice
    return views


def follow(journal: LaptopJournal, ids: list[str], ask_first: bool = True) -> Iterator[list[View]]:
    """The handoffs as they move, until all are at rest or stuck. One found running is first asked about."""
    ids = [journal.latest(id).id for id in ids]
    views = ask(journal, ids) if ask_first else [view(journal.get(id)) for id in ids]
    resting = {each.handoff.id: each for each in views if each.handoff.phase in AT_REST}
    revived = time.monotonic()
    while True:
        yield views
        if all(map(_has_settled, views)):
            break
        journal.wait(0.1)
        views = [resting.get(id) or view(journal.latest(id)) for id in ids]
        ids = [each.handoff.id for each in views]
        if time.monotonic() > revived + _REVIVE_SECONDS:
            revived = time.monotonic()
            _revive(journal, views)
    # One verdict covers them all, so it may not rest on an answer from before the slowest was done.
    if ask_first and any(
        each.handoff.phase is Phase.RUNNING and time.time() - each.handoff.reported > 10 and not each.stale
        for each in views
    ):
        yield ask(journal, ids)


def _revive(journal: LaptopJournal, views: list[View]) -> None:
    for each in views:
        if not stuck(each.handoff):
            workers.revive(journal, each.handoff)


def stuck(handoff: Handoff) -> bool:
    return handoff.phase not in AT_REST and handoff.obstacle is not None


def overview(journal: LaptopJournal) -> list[str]:
    """Every open handoff, and those of the last day."""
    return [handoff.id for handoff in journal.current(time.time() - 86400)]


def follow_all(journal: LaptopJournal) -> Iterator[list[View]]:
    inquiry = _inquiry(journal)
    with inquiry:
        while True:
            yield (views := ask(journal, overview(journal), inquiry))
            _revive(journal, views)
            time.sleep(_ASK_SECONDS)
