"""The process that sends old commits after the verdict. If it is cut, the next command starts it again."""

from __future__ import annotations

import shutil
import time

from handoff.core import messages
from handoff.core.errors import Failure
from handoff.core.records import Handoff
from handoff.core.states import GOING_OUT, Phase
from handoff.git import shallow
from handoff.laptop.handoffs import progress, workers
from handoff.laptop.inbound import conflicts
from handoff.link.client import Link
from handoff.shipment.folder import Shipment, ShipmentFolder
from handoff.store import workstations
from handoff.store.laptop_journal import LaptopJournal
from handoff.system import dirs, files, retry
from handoff.transfer import copying

_TRIES = 6


class _NotWanted(Exception):
    """The session is coming home."""


def main(id: str) -> None:
    journal = LaptopJournal.open()
    if files.claim(workers.older_lock(id)) is None or not (handoff := journal.get(id)).owes_commits:
        return
    reporter, older = progress.Reporter(id, "older"), ShipmentFolder(dirs.handoff(id) / "older")

    def give_way(*_: int) -> None:
        """To handoffs that the user is waiting for."""
        while any(other.phase in GOING_OUT for other in journal.unfinished()):
            time.sleep(0.5)
        if journal.get(id).phase is not Phase.RUNNING:
            raise _NotWanted

    reporter.watch = give_way
    try:
        give_way()
        _pack(handoff, older)
        retry.despite(Failure, lambda _: _send(handoff, older, reporter), _TRIES, 1)
    except Failure as failure:
        reporter.trouble(failure.notice)
    except _NotWanted:
        pass
    else:
        with journal.edit(id) as record:
            record.owes_commits = False
        shutil.rmtree(older.folder)


def _pack(handoff: Handoff, older: ShipmentFolder) -> None:
    if older.numbers():
        return
    sent, shipment = conflicts.sent(handoff), Shipment(1)
    for place in sent.cuts:
        if (cut := sent.cut(place)) and place in sent.repos:
            shipment.packs[name := f"1.{len(shipment.packs)}.pack"] = place
            with files.replacing(older.path(name)) as output:
                shallow.pack_rest(conflicts.homes(handoff).of(place), cut, sent.have[place], output)
    older.seal(shipment)


def _send(handoff: Handoff, older: ShipmentFolder, reporter: progress.Reporter) -> None:
    with Link(workstations.choose(handoff.workstation)) as link:
        held, last = link.send(messages.Held(handoff.id, older=True)), messages.Deepen(handoff.id)
        if not link.call(last):
            reporter.trouble(None)
            copying.upload(link, handoff.id, older, older.sealed_sizes(), held.result(), reporter, last, True).result()
