"""Calling a handoff off. It only moves the journal, and the worker does the rest."""

from __future__ import annotations

from handoff.core import status
from handoff.core.errors import Failure
from handoff.core.laptop_record import Handoff
from handoff.core.phases import Event
from handoff.core.states import UNINTERRUPTIBLE, IllegalMove
from handoff.laptop.handoffs import workers
from handoff.laptop.remote import follow
from handoff.store.laptop_journal import LaptopJournal


def begin_cancel(journal: LaptopJournal, id: str, force: bool) -> Handoff:
    """Record the cancel and start the worker. With `force`, the session is freed without the workstation's answer."""
    if force and journal.get(id).phase in UNINTERRUPTIBLE:
        _wait_until_done_or_stuck(journal, id)
    if not force:
        journal.allow_wake(id)
    try:
        handoff = journal.move(id, Event.FORCE if force else Event.CANCEL)
    except IllegalMove:
        message = f"Handoff {id} is {status.state(journal.get(id))}, so there is nothing to cancel."
        raise Failure("too_late", message, f"`handoff back {id}` finishes it, and says how to resume.") from None
    workers.log_in_and_ensure_worker(journal, handoff)
    return handoff


def _wait_until_done_or_stuck(journal: LaptopJournal, id: str) -> None:
    """Wait for the worker to finish its step. One that was killed is started again meanwhile."""
    for _ in follow.follow(journal, [id], ask_first=False):
        pass
