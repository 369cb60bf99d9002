"""`handoff cancel`: it only moves the journal, and the worker does the rest."""

from __future__ import annotations

from handoff.core import status
from handoff.core.errors import Failure
from handoff.core.records import Handoff
from handoff.core.states import Event, Phase
from handoff.laptop import away
from handoff.store.laptop_journal import LaptopJournal


def begin(journal: LaptopJournal, id: str, force: bool) -> Handoff:
    handoff = journal.move(id, Event.FORCE if force else Event.CANCEL)
    if handoff.phase in (Phase.RETURNED, Phase.APPLYING, Phase.RELEASING) and not force:
        message = f"Handoff {handoff.id} is {status.state(handoff)}, so there is nothing to cancel."
        raise Failure("too_late", message, f"`handoff back {handoff.id}` finishes it, and says how to resume.")
    return away.push(journal, handoff.id)
