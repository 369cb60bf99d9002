"""Beginning the way home. It only moves the journal, and the worker does the rest."""

from __future__ import annotations

from handoff.core import status
from handoff.core.errors import Failure
from handoff.core.phases import GOING_OUT, Phase
from handoff.laptop.handoffs import selection, workers
from handoff.laptop.inbound.move_into_checkout import move_into_checkout
from handoff.laptop.remote import follow
from handoff.store.laptop_journal import LaptopJournal


def begin_return(journal: LaptopJournal, id: str, interrupt: bool) -> None:
    """Have a handoff come home. One that has come home beside its checkouts is moved into them, if it can be."""
    handoff = journal.get(id)
    if handoff.phase is Phase.STARTING and handoff.request.lid_closed:
        handoff = follow.once_started(journal, id)
    if handoff.phase is Phase.STANDBY:
        selection.require_away(handoff)
    if handoff.phase is Phase.ENDED and handoff.is_pull:
        message = f"Pull {id} has ended, and {handoff.workstation} has kept the session."
        raise Failure("nothing_to_bring", message, f"`handoff pull {handoff.spec.session}` tries again.")
    if handoff.phase is Phase.ENDED and not handoff.granted:
        raise Failure("nothing_to_bring", f"The session of {id} never ran on the workstation.", "Go on with it here.")
    if handoff.phase in (*GOING_OUT, Phase.REVOKING, Phase.UNDOING):
        message = f"Handoff {id} is still {status.state(handoff)}."
        raise Failure("not_away", message, f"Wait for it, or run `handoff cancel {id}`.")
    if handoff.phase is Phase.RETURNED:
        move_into_checkout(journal, handoff)
    else:
        workers.log_in_and_ensure_worker(journal, journal.begin_return(id, interrupt))
