"""Selecting the handoff that a command about an absent session means."""

from __future__ import annotations

from handoff.core import lookup, status
from handoff.core.errors import Failure
from handoff.core.laptop_record import Handoff
from handoff.core.phases import GRANTED_AWAY, Phase
from handoff.store.laptop_journal import LaptopJournal


def the_one(journal: LaptopJournal, id: str | None) -> Handoff:
    """Return the handoff with this id. With none, return the only one that is open, or the only one from here."""
    if id is not None:
        return journal.find(id)
    found = journal.unfinished()
    here = lookup.from_here(found)
    if len(found) == 1 or len(here) == 1:
        return (here or found)[0]
    if not found:
        raise Failure("not_away", "No session is away.", "`handoff status` lists the recent handoffs.")
    return lookup.among("Several sessions are away", found)


def require_away(handoff: Handoff) -> None:
    """Refuse a handoff whose session is not on the workstation."""
    if handoff.phase is Phase.STANDBY:
        message = f"Handoff {handoff.id} is only on standby: the session is on this laptop."
        raise Failure("not_away", message, "`handoff start` moves it.")
    if handoff.phase not in GRANTED_AWAY:
        message = f"Handoff {handoff.id} is {status.state(handoff)}, and has no session on the workstation."
        hint = f"`handoff status {handoff.id}` says where it is."
        if handoff.phase is Phase.ENDED and handoff.granted:
            hint = f"`handoff diff {handoff.id}` shows what it did there, and `handoff back {handoff.id}` fetches that."
        raise Failure("not_away", message, hint)
