"""Reading how handoffs stand, once or as they move. Workers run the steps, so Ctrl-C here stops no handoff."""

from __future__ import annotations

import time
from collections.abc import Iterator

from handoff.core.laptop_record import Handoff
from handoff.core.phases import AT_REST, Phase
from handoff.core.status import View
from handoff.laptop.handoffs import progress, workers
from handoff.laptop.remote.status_poll import StatusPoll
from handoff.sessions import fence_health
from handoff.store.laptop_journal import LaptopJournal
from handoff.system import retry

_REVIVE_SECONDS = 1.0
_ASK_SECONDS = 0.7
_TELLING_SECONDS = 3
# For a dead link to be noticed, and for the network to come up.
_WAKING_SECONDS = 30
# An older report is too old for a verdict.
_FRESH_SECONDS = 10


def view(handoff: Handoff, stale: bool = False) -> View:
    """Return a handoff with its worker's progress, without asking the workstation."""
    shown = progress.read(handoff.id)
    if handoff.phase in AT_REST:
        shown.step = ""
        shown.trouble = shown.advice = None
    is_owing = handoff.sent.owes_commits and handoff.phase is Phase.RUNNING
    older = progress.read(handoff.id, "older") if is_owing else None
    return View(handoff, shown, stale or shown.trouble is not None, older)


def open_by_session(journal: LaptopJournal) -> dict[str, View]:
    """Return the handoff of each session that is away or on standby."""
    return {handoff.spec.session: view(handoff) for handoff in journal.standbys() + journal.unfinished()}


def ask(journal: LaptopJournal, ids: list[str], poll: StatusPoll | None = None) -> list[View]:
    """Return the handoffs with the workstations' answers of now, where they can be had, and check their fences."""
    if poll is None:
        with StatusPoll(journal) as own_poll:
            return ask(journal, ids, own_poll)
    handoffs = [journal.get(id) for id in ids]
    to_ask = [handoff for handoff in handoffs if _needs_asking(handoff)]
    # The logins go on while the fences are checked.
    poll.links([handoff.workstation for handoff in to_ask])
    unfenced = {handoff.id: fence_health.problem(handoff) for handoff in handoffs if handoff.phase is Phase.RUNNING}
    failures = poll.refresh(to_ask)
    views = [view(journal.get(id), stale=id in failures) for id in ids]
    for each in views:
        if each.handoff.phase is Phase.RUNNING:
            each.unfenced = unfenced.get(each.handoff.id)
        if each.handoff.id in failures:
            each.progress.trouble = failures[each.handoff.id].notice
    return views


def once_told(journal: LaptopJournal, id: str) -> View:
    """Return a handoff that has ended, once its workstation has been told so or has proved to be out of reach."""
    # Its worker is telling the workstation, and what it hears back may become a warning.
    retry.until(lambda: not (journal.get(id).pending and workers.has_worker(id)), _TELLING_SECONDS, 0.05)
    return ask(journal, [id])[0]


def once_started(journal: LaptopJournal, id: str) -> Handoff:
    """Return a handoff that the laptop has slept on, once its worker has reached the workstation again, or cannot."""
    retry.until(lambda: journal.get(id).phase in AT_REST, _WAKING_SECONDS, 0.1)
    return journal.get(id)


def _needs_asking(handoff: Handoff) -> bool:
    # The end of a standby is not worth a wait for the workstation, which also gives it up by itself.
    return handoff.phase is Phase.RUNNING or (handoff.pending is not None and not handoff.spec.is_standby)


def follow(journal: LaptopJournal, ids: list[str], ask_first: bool = True) -> Iterator[list[View]]:
    """Yield the handoffs as they move, until each is at rest, stuck, or on standby and up to date.

    With `ask_first`, the workstation is asked about one that is running already.
    """
    ids = [journal.latest(id).id for id in ids]
    views = ask(journal, ids) if ask_first else [view(journal.get(id)) for id in ids]
    resting = {each.handoff.id: each for each in views if each.handoff.phase in AT_REST}
    revived = time.monotonic()
    yield views
    while not all(map(_has_settled, views)):
        journal.wait(0.1)
        views = [resting.get(id) or view(journal.latest(id)) for id in ids]
        ids = [each.handoff.id for each in views]
        if time.monotonic() > revived + _REVIVE_SECONDS:
            revived = time.monotonic()
            _revive(journal, views)
        yield views
    # One verdict covers them all, so ask again if a report grew old while the slowest handoff finished.
    if ask_first and any(map(_has_old_report, views)):
        yield ask(journal, ids)


def follow_all(journal: LaptopJournal) -> Iterator[list[View]]:
    """Yield the recent handoffs again and again, for ever."""
    with StatusPoll(journal) as poll:
        while True:
            views = ask(journal, recent_ids(journal), poll)
            yield views
            _revive(journal, views)
            time.sleep(_ASK_SECONDS)


def recent_ids(journal: LaptopJournal) -> list[str]:
    """List every open handoff, and those of the last day."""
    return [handoff.id for handoff in journal.current(time.time() - 86400)]


def _has_settled(view: View) -> bool:
    is_up_to_date = view.handoff.phase is Phase.STANDBY and not view.progress.behind and view.progress.synced_at > 0
    return is_up_to_date or view.handoff.phase in AT_REST or _is_stuck(view.handoff)


def _has_old_report(view: View) -> bool:
    age = time.time() - view.handoff.last_report.time
    return view.handoff.phase is Phase.RUNNING and age > _FRESH_SECONDS and not view.stale


def _is_stuck(handoff: Handoff) -> bool:
    return handoff.phase not in AT_REST and handoff.obstacle is not None


def _revive(journal: LaptopJournal, views: list[View]) -> None:
    """Start again each worker that has died. One that is stuck waits for the user's next command."""
    for each in views:
        if not _is_stuck(each.handoff):
            workers.ensure_worker(journal, each.handoff)
