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
            id, claim, revoke = handoff.id, handoff.claim, handoff.owes is Debt.REVOKE
            try:
                link.call(messages.Revoke(id, claim) if revoke else messages.Resume(id, handoff.attempt, claim))
            except Failure as failure:
                if link.broken:
                    raise
                # It stays owed, and holds up no other handoff.
                if failure.notice.code != "taken_over":
                    continue
            journal.settle(handoff)
