"""Taking over a handoff that only a workstation knows, so that `back ID` and `cancel ID` work as usual."""

from __future__ import annotations

import os
import re

from handoff.adapters import registry
from handoff.core import messages
from handoff.core.errors import Failure
from handoff.core.laptop_record import Handoff, LastReport, Sent, Takeover
from handoff.core.phases import Phase, Stage
from handoff.laptop.handoffs import shipments, wake
from handoff.laptop.handoffs.progress import Reporter
from handoff.laptop.remote.status_poll import StatusPoll
from handoff.laptop.remote.unrecorded import Search, Unrecorded, lost_fences
from handoff.link.client import Link
from handoff.store import board, workstations
from handoff.store.laptop_journal import LaptopJournal
from handoff.transfer.copying import LocalFolder, RemoteFolder, copy


def find_or_take_over(journal: LaptopJournal, id: str) -> Handoff | None:
    """Return the handoff that the user means, and take it over if only a workstation knows it.

    Return None if only a fence here knew it. That is lifted, since no workstation was ever granted the session.
    """
    try:
        return journal.find(id)
    except Failure as failure:
        if failure.notice.code == "which_handoff":
            raise
        if re.fullmatch("[a-z][a-z0-9]{5}", id) and _is_worth_waking(journal, id):
            for workstation in workstations.enrolled().values():
                wake.ahead(workstation)
        if re.fullmatch("[a-z0-9]+", id) and (handoff := _ask_workstations(journal, id)):
            return handoff
        lost = lost_fences(journal)
        if id not in lost or not workstations.enrolled():
            raise
    agent, session = lost[id]
    board.lift(agent, session, id)
    return None


def _is_worth_waking(journal: LaptopJournal, id: str) -> bool:
    """Return whether to wake the workstations to look for this id. A mistyped one should not start them all."""
    return len(workstations.enrolled()) == 1 or id in lost_fences(journal)


def _ask_workstations(journal: LaptopJournal, id: str) -> Handoff | None:
    """Take the handoff over from the workstation that knows it. Return None if all have said that they do not."""
    with StatusPoll(journal, patient=True) as poll:
        unknown, failures = Search(journal, poll, [id]).fence_found()
        for each in unknown:
            if each.summary.spec.id == id:
                return _take_over(journal, each, poll.links([each.workstation])[each.workstation])
    if failures:
        raise failures[0]
    return None


def _take_over(journal: LaptopJournal, unrecorded: Unrecorded, link: Link) -> Handoff:
    """Claim the handoff, fetch what was once sent, and record it here."""
    handoff = unrecorded.handoff()
    spec = handoff.spec
    claim = os.urandom(8).hex()
    taken = link.call(messages.TakeOver(spec.id, claim, os.uname().nodename))
    remote = RemoteFolder(link, spec.id, messages.OUT)
    copy(remote, LocalFolder(shipments.folder(spec.id)), taken.sent, Reporter(spec.id).bytes)
    session = registry.agent(spec.agent).sessions.find(spec.session)
    handoff.place_below(taken.root)
    handoff.environment = session.environment if session else {}
    handoff.host = session.host if session else handoff.host
    handoff.granted = taken.granted
    handoff.sent = Sent(taken.shipment, taken.mark, moves=taken.moves)
    handoff.last_report = LastReport()
    handoff.back.attempt = taken.attempt
    handoff.takeover = Takeover(claim, foreign=session is None)
    if handoff.phase is Phase.ENDED and unrecorded.summary.report.stage is not Stage.CLOSED:
        link.call(messages.Revoke(spec.id, claim))
    journal.adopt(handoff)
    if handoff.phase is Phase.ENDED:
        board.lift(spec.agent, spec.session, spec.id)
    return handoff
