"""The process that sends old commits after the verdict. If it is cut, the next command starts it again."""

from __future__ import annotations

import re
import shutil
import time
from collections.abc import Callable

from handoff.core import messages
from handoff.core.errors import Failure
from handoff.core.laptop_record import Handoff
from handoff.core.phases import GOING_OUT, Phase
from handoff.git import shallow
from handoff.laptop.handoffs import shipments, workers
from handoff.laptop.handoffs.progress import Reporter
from handoff.link.client import Link
from handoff.shipment.folder import Shipment, ShipmentFolder
from handoff.store import workstations
from handoff.store.laptop_journal import LaptopJournal
from handoff.system import files, logs, retry
from handoff.transfer.copying import LocalFolder, RemoteFolder, copy

_TRIES = 6


class _NotWanted(Exception):
    """The session is coming home."""


def main(id: str) -> None:
    """Send a handoff's old commits, unless another process does."""
    logs.to_output()
    journal = LaptopJournal.open()
    if files.claim(workers.older_lock(id)) is None:
        return
    handoff = journal.get(id)
    if not handoff.sent.owes_commits:
        return
    reporter = Reporter(id, "older")
    older = shipments.folder(id, messages.OLDER)

    def show(sent: int, total: int) -> None:
        reporter.trouble(None)
        reporter.bytes(sent, total)
        _give_way(journal, id)

    def attempt(_: int) -> None:
        _give_way(journal, id)
        _send(handoff, older, show)

    try:
        retry.despite(Failure, attempt, _TRIES, 1)
    except Failure as failure:
        reporter.trouble(failure.notice)
    except _NotWanted:
        pass
    else:
        journal.record_older_commits_sent(id)
        shutil.rmtree(older.folder)


def _give_way(journal: LaptopJournal, id: str) -> None:
    """Leave the link to the handoffs that the user is waiting for, and stop if this one is no longer away."""
    while any(other.phase in GOING_OUT for other in journal.unfinished()):
        time.sleep(0.5)
    if journal.get(id).phase is not Phase.RUNNING:
        raise _NotWanted


def _pack(handoff: Handoff, older: ShipmentFolder, lacking: dict[str, list[str]]) -> None:
    """Pack the commits below the cuts of these places, less those that each has, unless an earlier process has."""
    if older.numbers():
        return
    sent = shipments.last_sent(handoff)
    shipment = Shipment(1)
    for place, fetched in lacking.items():
        if (cut := sent.cut(place)) and place in sent.repos:
            name = f"1.{len(shipment.packs)}.pack"
            shipment.packs[name] = place
            ids = [id for id in fetched if re.fullmatch("[0-9a-f]{40,64}", id)]
            with files.replacing(older.path(name)) as output:
                shallow.pack_rest(shipments.homes(handoff).of(place), cut, sent.have[place] + ids, output)
    older.seal(shipment)


def _send(handoff: Handoff, older: ShipmentFolder, show: Callable[[int, int], None]) -> None:
    # On the shared login, every request of the user's commands would wait behind the pack.
    with Link(workstations.choose(handoff.workstation), alone=True) as link:
        # The origins may have had them all, or an earlier try may have lost only the last reply.
        if lacking := link.call(messages.Deepen(handoff.id)):
            _pack(handoff, older, lacking)
            remote = RemoteFolder(link, handoff.id, messages.OLDER)
            copy(LocalFolder(older), remote, older.sealed_sizes(), show)
            link.call(messages.Deepen(handoff.id))
