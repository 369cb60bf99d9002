"""Requests of a laptop that has no record of a handoff: it lost its state, or another laptop sent the session."""

from __future__ import annotations

from handoff.core import messages
from handoff.core.states import OWNS
from handoff.shipment.folder import ShipmentFolder
from handoff.store import board
from handoff.store.workstation_journal import WorkstationJournal
from handoff.workstation.requests import reports
from handoff.workstation.session.hosted import HostedHandoff


def summaries(journal: WorkstationJournal, request: messages.ListHosted) -> list[messages.HostedSummary]:
    wanted = [record for record in journal.all() if record.stage in OWNS or record.id in request.also]
    return [
        messages.HostedSummary(record.spec, reports.report(HostedHandoff(journal, record.id)))
        for record in wanted
        if record.spec and record.id not in request.known
    ]


def take_over(hosted: HostedHandoff, request: messages.TakeOver) -> messages.TakenOver:
    """From here on, only requests with this claim can stop the session or fetch its work."""
    with hosted.lock("files"):
        with hosted.journal.edit(hosted.id) as record:
            record.claim, record.claimed_by = request.claim, request.host
        spec = hosted.spec()
        tried = [int(path.name.removeprefix("back-")) for path in hosted.folder.glob("back-*")]
        # The objects are not needed: they come with the work.
        sent = {
            name: size
            for name, size in ShipmentFolder(hosted.folder / "out").sizes().items()
            if not name.endswith(".pack")
        }
    return messages.TakenOver(
        str(hosted.root),
        bool(record.prompt),
        max([record.paused, record.resumed, *tried]),
        record.unpacked,
        record.marks.get("arrived", 0),
        (board.read(board.NOTES, spec.agent, spec.session) or {}).get("moves", {}),
        sent if record.prompt else {},
    )
