"""Finding handoffs that a workstation has and this laptop's journal lacks: it was lost, or another laptop sent them."""

from __future__ import annotations

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass

from handoff.adapters import registry
from handoff.core import messages
from handoff.core.errors import Failure
from handoff.core.laptop_record import Handoff, LastReport
from handoff.core.phases import OWNS, Phase
from handoff.core.status import fence_message
from handoff.core.workstation_record import RESCUE_CLAIM
from handoff.laptop.handoffs import rescues
from handoff.laptop.remote.status_poll import StatusPoll
from handoff.store import fences, workstations
from handoff.store.fences import Fence, FenceKind
from handoff.store.laptop_journal import LaptopJournal


@dataclass(frozen=True)
class Unrecorded:
    """A workstation's account of a handoff that the journal lacks."""

    workstation: str
    summary: messages.HostedSummary

    def handoff(self) -> Handoff:
        """Return as much of the laptop's record as follows from that."""
        spec = self.summary.spec
        report = self.summary.report
        return Handoff(
            spec,
            self.workstation,
            spec.source_cwd,
            created=time.time(),
            phase=Phase.RUNNING if report.stage in OWNS else Phase.ENDED,
            contacted=True,
            last_report=LastReport(report),
        )


def lost_fences(journal: LaptopJournal) -> dict[str, tuple[str, str]]:
    """Return the agent and session of each handoff that a fence names, and that the journal lacks."""
    return {
        fence.handoff: names
        for names, fence in fences.every().items()
        if fence.kind is FenceKind.AWAY and fence.handoff and not journal.has(fence.handoff)
    }


class Search:
    """A search for the unrecorded handoffs that run, or are named in `also`. It asks every workstation at once."""

    def __init__(self, journal: LaptopJournal, poll: StatusPoll, also: list[str]) -> None:
        self._journal = journal
        self._links = poll.links(list(workstations.enrolled()))
        request = messages.ListHosted([handoff.id for handoff in journal.unfinished()], also)
        pool = ThreadPoolExecutor()
        self._answers = {name: pool.submit(link.call, request) for name, link in self._links.items()}
        pool.shutdown(wait=False)

    def fence_found(self) -> tuple[list[Unrecorded], list[Failure]]:
        """Wait for the answers, list the handoffs that were found, and fence their sessions here.

        The second list has the reason for each workstation that could not be asked. A standby that turns out to have
        been rescued is recorded as running.
        """
        unknown = []
        failures = []
        for name, answer in self._answers.items():
            try:
                for hosted in answer.result():
                    if not self._journal.has(hosted.spec.id):
                        unknown.append(Unrecorded(name, hosted))
                    elif hosted.report.claim == RESCUE_CLAIM:
                        rescues.accept(self._journal, hosted.spec.id, self._links[name])
            except Failure as failure:
                failures.append(failure)
        for each in unknown:
            _fence_again(each.handoff())
        return unknown, failures


def look_for_rescues(journal: LaptopJournal) -> None:
    """Ask the workstations whether one has gone on from a standby, if any has a standby of this laptop's."""
    if journal.standbys() or any(each.standby.prepared for each in journal.with_pending()):
        with StatusPoll(journal) as poll:
            Search(journal, poll, []).fence_found()


def _fence_again(handoff: Handoff) -> None:
    """Fence a session that is away, if its fence was lost with the rest of the state."""
    spec = handoff.spec
    if handoff.phase is Phase.RUNNING and fences.read(spec.agent, spec.session) is None:
        with suppress(Failure):
            if registry.agent(spec.agent).sessions.find(spec.session):
                fence = Fence(FenceKind.AWAY, spec.id, fence_message(handoff))
                fences.put(spec.agent, spec.session, fence, since=time.time())
