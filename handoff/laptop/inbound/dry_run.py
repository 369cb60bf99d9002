"""`handoff back --dry-run`: the session's work as it is now, tried against the checkouts in a folder of its own."""

from __future__ import annotations

import tempfile
from dataclasses import dataclass
from pathlib import Path

from handoff.core import messages, status
from handoff.core.errors import Failure
from handoff.core.records import Handoff, Summary
from handoff.core.states import Phase
from handoff.laptop.handoffs.progress import Reporter
from handoff.laptop.inbound import steps
from handoff.link.client import Link
from handoff.shipment.folder import ShipmentFolder
from handoff.shipment.unpacker import Unpacker
from handoff.store import workstations
from handoff.system import dirs
from handoff.transfer import copying


@dataclass(frozen=True)
class Trial:
    summary: Summary
    overlaps: list[str]
    combined: list[str]


def of(handoff: Handoff) -> Trial:
    if handoff.phase is not Phase.RUNNING:
        message = f"Handoff {handoff.id} is {status.state(handoff)}, and only a running one can be tried."
        raise Failure("not_away", message, f"`handoff diff {handoff.id}` shows whatever work is there.")
    with tempfile.TemporaryDirectory(dir=dirs.data()) as name, Link(workstations.choose(handoff.workstation)) as link:
        if not ShipmentFolder(dirs.handoff(handoff.id) / "out").has_contents(handoff.shipment):
            steps.recover_sent(handoff, link, Reporter(handoff.id))
        own, have = steps.own_repos(handoff)
        folder = Path(name).resolve()
        work = Unpacker(
            ShipmentFolder(folder / "in"), folder / "work", ShipmentFolder(dirs.handoff(handoff.id) / "out")
        )
        packed = link.call(messages.Preview(handoff.id, have))
        copying.download(link, handoff.id, packed.attempt, work.shipments, packed.files, Reporter(handoff.id))
        steps.unpack(work, own)
        overlaps, combined = steps.applier(handoff, work).preview()
    foreign = [reason] if (reason := steps.obstacle(handoff)) else []
    return Trial(packed.summary, foreign + overlaps, combined)
