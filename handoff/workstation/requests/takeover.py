"""Requests of a laptop that has no record of a handoff: it lost its state, or another laptop sent the session."""

from __future__ import annotations

from handoff.core import messages
from handoff.core.phases import OWNS
from handoff.core.workstation_record import Claim
from handoff.shipment.folder import without_packs
from handoff.store import board
from handoff.store.workstation_journal import WorkstationJournal
from handoff.workstation.requests import reports
from handoff.workstation.session.hosted import HostedHandoff


def summaries(journal: WorkstationJournal, request: messages.ListHosted) -> list[messages.HostedSummary]:
    """List the handoffs that the laptop asks about and does not know, each with a report."""
    wanted = [record for record in journal.all() if record.stage in OWNS or record.id in request.also]
    return [
        messages.HostedSummary(record.spec, reports.report(HostedHandoff(journal, record.id)))
        for record in wanted
        if record.spec and record.id not in request.known
    ]


def take_over(hosted: HostedHandoff, request: messages.TakeOver) -> messages.TakenOver:
    """Record the claim, and return what the laptop needs for a record of its own."""
    with hosted.lock("files"):
        record = hosted.journal.take_over(hosted.id, Claim(request.claim, request.host))
        spec = hosted.spec()
        attempts = [int(path.name.removeprefix("back-")) for path in hosted.folder.glob("back-*")]
        # The objects are not needed: they come with the work.
        sent = without_packs(hosted.shipments().sizes())
    return messages.TakenOver(
        root=str(hosted.root),
        granted=record.was_granted,
        attempt=max([record.back.paused, record.back.resumed, *attempts]),
        shipment=record.arrival.unpacked,
        mark=hosted.mark_of_arrival(spec.session),
        moves=(board.read(board.NOTES, spec.agent, spec.session) or {}).get("moves", {}),
        sent=sent if record.was_granted else {},
    )
