"""Telling the workstation what it could not be told at the time."""

from __future__ import annotations

from handoff.core import messages
from handoff.core.errors import Failure
from handoff.core.states import Pending
from handoff.link.client import Link
from handoff.store.laptop_journal import LaptopJournal


def settle(journal: LaptopJournal, link: Link) -> None:
    for handoff in journal.with_pending():
        if handoff.workstation == link.workstation.name:
            id, claim, revoke = handoff.id, handoff.claim, handoff.pending is Pending.REVOKE
            try:
                link.call(messages.Revoke(id, claim) if revoke else messages.Resume(id, handoff.attempt, claim))
            except Failure as failure:
                if link.broken:
                    raise
                # It stays owed, and holds up no other handoff.
                if failure.notice.code != "taken_over":
                    continue
            journal.settle(handoff)
