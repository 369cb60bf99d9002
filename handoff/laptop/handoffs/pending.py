"""Telling a workstation what it could not be told at the time: that a handoff is over, or that a way home failed."""

from __future__ import annotations

import logging

from handoff.core import messages
from handoff.core.errors import Failure, Notice
from handoff.core.laptop_record import Handoff
from handoff.core.phases import Pending
from handoff.laptop.handoffs import rescues
from handoff.link.client import Link
from handoff.store.laptop_journal import LaptopJournal

_log = logging.getLogger(__name__)


def settle(journal: LaptopJournal, link: Link) -> None:
    """Send all that is pending for the link's workstation, and record each answer."""
    for handoff in journal.with_pending():
        if handoff.workstation != link.workstation.name:
            continue
        try:
            with rescues.heeded(journal, handoff.id, lambda: link):
                _tell(journal, link, handoff)
        except Failure as failure:
            if link.broken:
                raise
            if failure.notice.code != "taken_over":
                # It stays pending, and holds up no other handoff.
                _log.warning("%s is still pending for %s: %s", handoff.pending, handoff.id, failure)
                continue
        journal.settle(handoff)


def _tell(journal: LaptopJournal, link: Link, handoff: Handoff) -> None:
    if handoff.pending is Pending.REVOKE:
        link.call(messages.Revoke(handoff.id, handoff.takeover.claim))
    elif handoff.pending is Pending.RESUME:
        link.call(messages.Resume(handoff.id, handoff.back.attempt, handoff.takeover.claim))
    elif link.call(messages.Keep(handoff.id)):
        message = f"The pull had stopped the session's turn on {handoff.workstation}, and it has not started again."
        journal.warn(handoff.id, Notice("turn_stopped", message, 'To go on, type "continue" there.'))
