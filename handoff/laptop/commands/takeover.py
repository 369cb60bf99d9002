"""Handoffs that a workstation has and this laptop's journal lacks: finding them, and taking one over."""

from __future__ import annotations

import os
import time
from contextlib import suppress
from dataclasses import dataclass

from handoff.adapters import registry
from handoff.core import messages
from handoff.core.errors import Failure
from handoff.core.records import Handoff
from handoff.core.states import OWNS, Phase, Stage
from handoff.laptop import transfer
from handoff.laptop.inquiry import Inquiry
from handoff.laptop.progress import Reporter
from handoff.laptop.worker.outbound import fence_message
from handoff.link.client import Link
from handoff.shipment.folder import ShipmentFolder
from handoff.store import board, workstations
from handoff.store.laptop_journal import LaptopJournal
from handoff.system import dirs


@dataclass(frozen=True)
class Unrecorded:
    workstation: str
    summary: messages.HostedSummary

    def handoff(self) -> Handoff:
        spec, report = self.summary.spec, self.summary.report
        phase = Phase.RUNNING if report.stage in OWNS else Phase.ENDED
        return Handoff(
            spec, self.workstation, spec.source_cwd, created=time.time(), phase=phase, contacted=True, report=report
        )


def find(journal: LaptopJournal, inquiry: Inquiry, also: list[str]) -> tuple[list[Unrecorded], list[Failure]]:
    """Those that run, and those named in `also`. With the reason for each workstation that could not be asked."""
    found, failures = [], []
    request = messages.ListHosted([handoff.id for handoff in journal.unfinished()], also)
    for name, link in inquiry.links(list(workstations.enrolled())).items():
        try:
            found += [Unrecorded(name, each) for each in link.call(request) if not journal.has(each.spec.id)]
        except Failure as failure:
            failures.append(failure)
    for each in found:
        _fence_again(each.handoff())
    return found, failures


def _fence_again(handoff: Handoff) -> None:
    """The fence was lost with the rest of the state."""
    spec = handoff.spec
    if handoff.phase is Phase.RUNNING and board.read(board.FENCES, spec.agent, spec.session) is None:
        with suppress(Failure):
            if registry.agent(spec.agent).sessions.find(spec.session):
                board.fence(spec.agent, spec.session, spec.id, fence_message(handoff), since=time.time())


def take_over(journal: LaptopJournal, id: str) -> Handoff | None:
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
    transfer.download(link, spec.id, 0, shipments, taken.sent, Reporter(spec.id))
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
