"""Handoffs that a workstation has and this laptop's journal lacks: finding them, and taking one over."""

from __future__ import annotations

import os
import time
from contextlib import suppress
from dataclasses import dataclass

from handoff.adapters import registry
from handoff.cargo.crate import Crate
from handoff.core import messages
from handoff.core.errors import Failure
from handoff.core.records import Handoff
from handoff.core.states import OWNS, Phase, Stage
from handoff.flow import transfer
from handoff.flow.inquiry import Inquiry
from handoff.flow.progress import Reporter
from handoff.flow.send import fence_message
from handoff.link.client import Link
from handoff.store import board, workstations
from handoff.store.journal import Journal
from handoff.system import dirs


@dataclass(frozen=True)
class Unrecorded:
    workstation: str
    hosted: messages.Hosted

    def handoff(self) -> Handoff:
        visit, report = self.hosted.visit, self.hosted.report
        tree = max(
            (t for t in visit.worktrees if f"{visit.cwd_place}/".startswith(f"{t.place}/")), key=lambda t: t.place
        )
        cwd = tree.source + visit.cwd_place.removeprefix(tree.place)
        phase = Phase.RUNNING if report.stage in OWNS else Phase.ENDED
        return Handoff(visit, self.workstation, cwd, created=time.time(), phase=phase, contacted=True, report=report)


def find(journal: Journal, inquiry: Inquiry, also: list[str]) -> tuple[list[Unrecorded], list[Failure]]:
    """Those that run, and those named in `also`. With the reason for each workstation that could not be asked."""
    found, failures = [], []
    request = messages.ListHosted([handoff.id for handoff in journal.unfinished()], also)
    for name, link in inquiry.links(list(workstations.enrolled())).items():
        try:
            found += [Unrecorded(name, each) for each in link.call(request) if not journal.has(each.visit.id)]
        except Failure as failure:
            failures.append(failure)
    for each in found:
        _fence_again(each.handoff())
    return found, failures


def _fence_again(handoff: Handoff) -> None:
    """The fence was lost with the rest of the state."""
    visit = handoff.visit
    if handoff.phase is Phase.RUNNING and board.read(board.FENCES, visit.agent, visit.session) is None:
        with suppress(Failure):
            if registry.agent(visit.agent).find(visit.session):
                board.fence(visit.agent, visit.session, visit.id, fence_message(handoff), since=time.time())


def take_over(journal: Journal, id: str) -> Handoff | None:
    """None if no workstation knows the id."""
    with Inquiry(journal, patient=True) as inquiry:
        found, failures = find(journal, inquiry, [id])
        for each in (each for each in found if each.hosted.visit.id == id):
            return _record(journal, each, inquiry.links([each.workstation])[each.workstation])
    if failures:
        raise failures[0]
    return None


def _record(journal: Journal, found: Unrecorded, link: Link) -> Handoff:
    handoff = found.handoff()
    visit, handoff.claim = handoff.visit, os.urandom(8).hex()
    taken = link.call(messages.TakeOver(visit.id, handoff.claim, os.uname().nodename))
    crate = Crate(dirs.handoff(visit.id) / "out")
    transfer.download(link, visit.id, 0, crate, taken.sent, Reporter(visit.id))
    for tree in visit.worktrees:
        tree.path = f"{taken.root}/{tree.place}"
    handoff.cwd = os.path.normpath(f"{taken.root}/{visit.cwd_place}")
    handoff.granted, handoff.attempt, handoff.shipment = taken.granted, taken.attempt, taken.shipment
    handoff.mark, handoff.moves, handoff.report = taken.mark, taken.moves, None
    session = registry.agent(visit.agent).find(visit.session)
    handoff.environment, handoff.foreign = session.environment if session else {}, session is None
    if handoff.phase is Phase.ENDED and found.hosted.report.stage is not Stage.CLOSED:
        link.call(messages.Revoke(visit.id, handoff.claim))
    journal.adopt(handoff)
    if handoff.phase is Phase.ENDED:
        board.lift(visit.agent, visit.session, visit.id)
    return handoff
