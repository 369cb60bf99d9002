"""Trying a session's work, as it is now, against the user's checkouts. The session goes on, and nothing is changed."""

from __future__ import annotations

import tempfile
from dataclasses import dataclass
from pathlib import Path

from handoff.core import messages, status
from handoff.core.errors import Failure
from handoff.core.laptop_record import Handoff
from handoff.core.phases import Phase
from handoff.core.records import Summary
from handoff.laptop.handoffs import wake
from handoff.laptop.handoffs.progress import Reporter
from handoff.laptop.inbound import apply, fetch
from handoff.shipment.folder import ShipmentFolder
from handoff.store import workstations
from handoff.system import dirs
from handoff.transfer.copying import LocalFolder, RemoteFolder, copy


@dataclass(frozen=True)
class Trial:
    """What `back` would do."""

    summary: Summary
    # Why the work would land beside the checkouts.
    overlaps: list[str]
    # The files that both sides have changed, and that can be combined.
    combined: list[str]


def try_return(handoff: Handoff) -> Trial:
    """Fetch the work into a temporary folder, and compare it with the checkouts."""
    if handoff.phase is not Phase.RUNNING:
        message = f"Handoff {handoff.id} is {status.state(handoff)}, and only a running one can be tried."
        raise Failure("not_away", message, f"`handoff diff {handoff.id}` shows whatever work is there.")
    reporter = Reporter(handoff.id)
    workstation = workstations.choose(handoff.workstation)
    with wake.reach(workstation) as link, tempfile.TemporaryDirectory(dir=dirs.data()) as name:
        fetch.recover_sent(handoff, link, reporter)
        repos = fetch.own_repos(handoff)
        folder = Path(name).resolve()
        arriving = ShipmentFolder(folder / "in")
        packed = link.call(messages.Preview(handoff.id, fetch.known_commits(handoff, repos)))
        copy(RemoteFolder(link, handoff.id, packed.folder), LocalFolder(arriving), packed.files, reporter.bytes)
        destination = fetch.destination_at(handoff, arriving, folder / "work")
        fetch.make_repos(destination.unpacker, repos)
        destination.verify(1, with_history=False)
        overlaps, combined = apply.applier(handoff, destination.unpacker).preview()
    if reason := apply.reason_to_keep_apart(handoff):
        overlaps = [reason, *overlaps]
    return Trial(packed.summary, overlaps, combined)
