"""Telling the workstation what it could not be told at the time."""

from __future__ import annotations

from handoff.core import messages
from handoff.core.errors import Failure
from handoff.core.states import Debt
from handoff.link.client import Link
from handoff.store.journal import Journal


def settle(journal: Journal, link: Link) -> None:
    for handoff in journal.owing():
        if handoff.workstation == link.workstation.name:
            revoke = handoff.owes is Debt.REVOKE
            try:
                link.call(messages.Revoke(handoff.id) if revoke else messages.Resume(handoff.id, handoff.attempt))
            except Failure:
                if link.broken:
                    raise
                # It stays owed, and holds up no other handoff.
                continue
            journal.settle(handoff)
