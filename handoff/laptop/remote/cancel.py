"""`handoff cancel`: it only moves the journal, and the worker does the rest."""

from __future__ import annotations

from handoff.core import status
from handoff.core.errors import Failure
from handoff.core.records import Handoff
from handoff.core.states import UNINTERRUPTIBLE, Event, Phase
from handoff.laptop.handoffs import selection
from handoff.laptop.remote import follow
from handoff.store.laptop_journal import LaptopJournal


def begin(journal: LaptopJournal, id: str, force: bool) -> Handoff:
    if force and journal.get(id).phase in UNINTERRUPTIBLE:
        _wait_until_done_or_stuck(journal, id)
    handoff = journal.move(id, Event.FORCE if force else Event.CANCEL)
    if handoff.phase in (Phase.RETURNED, Phase.APPLYING, Phase.RELEASING) and not force:
        message = f"Handoff {handoff.id} is {status.state(handoff)}, so there is nothing to cancel."
        raise Failure("too_late", message, f"`handoff back {handoff.id}` finishes it, and says how to resume.")
    return selection.push(journal, handoff.id)


def _wait_until_done_or_stuck(journal: LaptopJournal, id: str) -> None:
    """Wait for the worker to finish its step. One that was killed is revived meanwhile."""
    for _ in follow.follow(journal, [id], ask_first=False):
        pass
