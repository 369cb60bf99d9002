"""Handoffs that a workstation has and this laptop's journal lacks."""

from __future__ import annotations

import time
from contextlib import suppress
from dataclasses import dataclass

from handoff.adapters import registry
from handoff.core import messages
from handoff.core.errors import Failure
from handoff.core.records import Handoff
from handoff.core.states import OWNS, Phase
from handoff.core.status import fence_message
from handoff.laptop.remote.status_poll import Inquiry
from handoff.store import fences, workstations
from handoff.store.fences import Fence, FenceKind
from handoff.store.laptop_journal import LaptopJournal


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
    if handoff.phase is Phase.RUNNING and fences.read(spec.agent, spec.session) is None:
        with suppress(Failure):
            if registry.agent(spec.agent).sessions.find(spec.session):
                fence = Fence(FenceKind.AWAY, spec.id, fence_message(handoff))
                fences.put(spec.agent, spec.session, fence, since=time.time())
