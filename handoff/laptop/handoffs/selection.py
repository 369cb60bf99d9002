"""What the commands about a session that is away have in common."""

from __future__ import annotations

from handoff.core import lookup, status
from handoff.core.errors import Failure
from handoff.core.records import Handoff
from handoff.core.states import GRANTED_AWAY, OVER, Phase
from handoff.laptop.handoffs import workers
from handoff.link import shared_login
from handoff.store import workstations
from handoff.store.laptop_journal import LaptopJournal


def the_one(journal: LaptopJournal, id: str | None) -> Handoff:
    """With no id: the only handoff that is open, or the only one from this folder."""
    if id is not None:
        return journal.find(id)
    found = journal.unfinished()
    here = lookup.from_here(found)
    if len(found) == 1 or len(here) == 1:
        return (here or found)[0]
    if not found:
        raise Failure("not_away", "No session is away.", "`handoff status` lists the recent handoffs.")
    raise lookup.several("Several sessions are away", found)


def require_away(handoff: Handoff) -> None:
    if handoff.phase is Phase.STANDBY:
        message = f"Handoff {handoff.id} is only on standby: the session is on this laptop."
        raise Failure("not_away", message, "`handoff start` moves it.")
    if handoff.phase not in GRANTED_AWAY:
        message = f"Handoff {handoff.id} is {status.state(handoff)}, and has no session on the workstation."
        kept = f"`handoff diff {handoff.id}` shows what it did there, and `handoff back {handoff.id}` fetches that."
        hint = (
            kept
            if handoff.phase is Phase.ENDED and handoff.granted
            else f"`handoff status {handoff.id}` says where it is."
        )
        raise Failure("not_away", message, hint)


def push(journal: LaptopJournal, id: str) -> Handoff:
    """After a command has moved it in the journal."""
    handoff = journal.get(id)
    # The worker has no terminal in which to ask.
    if handoff.phase not in (*OVER, Phase.UNDOING) and handoff.workstation in (known := workstations.enrolled()):
        shared_login.ensure(known[handoff.workstation])
    workers.revive(journal, handoff)
    return journal.get(id)
