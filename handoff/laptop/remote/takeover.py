"""`back ID` and `cancel ID` take over a handoff that only a workstation knows."""

from __future__ import annotations

import os
import re

from handoff.adapters import registry
from handoff.core import messages
from handoff.core.errors import Failure
from handoff.core.records import Handoff
from handoff.core.states import Phase, Stage
from handoff.laptop.handoffs.progress import Reporter
from handoff.laptop.remote.listing import lost_fences
from handoff.laptop.remote.status_poll import Inquiry
from handoff.laptop.remote.unrecorded import Unrecorded, find
from handoff.link.client import Link
from handoff.shipment.folder import ShipmentFolder
from handoff.store import board, workstations
from handoff.store.laptop_journal import LaptopJournal
from handoff.system import dirs
from handoff.transfer import copying


def recorded(journal: LaptopJournal, id: str) -> Handoff | None:
    """None if only a fence here knew it. That is lifted, since no workstation was ever granted the session."""
    try:
        return journal.find(id)
    except Failure as failure:
        if failure.notice.code == "which_handoff":
            raise
        if re.fullmatch("[a-z0-9]+", id) and (handoff := _take_over(journal, id)):
            return handoff
        if id not in (lost := lost_fences(journal)) or not workstations.enrolled():
            raise
    board.lift(*lost[id], id)
    return None


def _take_over(journal: LaptopJournal, id: str) -> Handoff | None:
    """None if no workstation knows the id."""
    with Inquiry(journal, patient=True) as inquiry:
        found, failures = find(journal, inquiry, [id])
        for each in (each for each in found if each.summary.spec.id == id):
            return _record(journal, each, inquiry.links([each.workstation])[each.workstation])
    if failures:
        raise failures[0]
    return None


def _record(journal: LaptopJournal, found: Unrecorded, link: Link) -> Handoff:
    handoff = found.handoff()
    spec, handoff.claim = handoff.spec, os.urandom(8).hex()
    taken = link.call(messages.TakeOver(spec.id, handoff.claim, os.uname().nodename))
    shipments = ShipmentFolder(dirs.handoff(spec.id) / "out")
    copying.download(link, spec.id, 0, shipments, taken.sent, Reporter(spec.id))
    for tree in spec.worktrees:
        tree.path = f"{taken.root}/{tree.place}"
    handoff.cwd = os.path.normpath(f"{taken.root}/{spec.cwd_place}")
    handoff.granted, handoff.attempt, handoff.shipment = taken.granted, taken.attempt, taken.shipment
    handoff.mark, handoff.moves, handoff.report = taken.mark, taken.moves, None
    session = registry.agent(spec.agent).sessions.find(spec.session)
    handoff.environment, handoff.foreign = session.environment if session else {}, session is None
    if handoff.phase is Phase.ENDED and found.summary.report.stage is not Stage.CLOSED:
        link.call(messages.Revoke(spec.id, handoff.claim))
    journal.adopt(handoff)
    if handoff.phase is Phase.ENDED:
        board.lift(spec.agent, spec.session, spec.id)
    return handoff
