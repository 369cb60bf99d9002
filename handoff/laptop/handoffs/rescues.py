"""Learning that the user has run `rescue` on the workstation, and fencing the original.

The workstation refuses each of the handoff's requests with the code `rescued`, so any contact leads here.
"""

from __future__ import annotations

import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from handoff.core import messages, status
from handoff.core.errors import Failure
from handoff.core.laptop_record import Handoff
from handoff.core.phases import Phase
from handoff.core.text import one_line
from handoff.laptop.handoffs import shipments
from handoff.link.client import Link
from handoff.store import board, fences
from handoff.store.fences import Fence, FenceKind
from handoff.store.laptop_journal import LaptopJournal
from handoff.system import desktop


@contextmanager
def heeded(journal: LaptopJournal, id: str, link: Callable[[], Link]) -> Iterator[None]:
    """Run a block that asks the workstation about a handoff. If that was rescued, record so, and end the block."""
    try:
        yield
    except Failure as failure:
        if failure.notice.code != "rescued":
            raise
        accept(journal, id, link())


def accept(journal: LaptopJournal, id: str, link: Link) -> None:
    """Fence the original, record the handoff as running, and tell the user. Can be repeated."""
    handoff = journal.get(id)
    if handoff.rescued_as:
        return
    spec = handoff.spec
    found = link.call(messages.DescribeRescue(id))
    _fence(handoff)
    # A later shipment may have erased bytes of the one that the copy was made from. `back` fetches that one again.
    shutil.rmtree(shipments.folder(id).folder, ignore_errors=True)
    journal.record_rescue(id, found)
    # A rollback may have been lifting the fence meanwhile.
    _fence(handoff)
    title = spec.title or spec.session
    message = one_line(f"“{title}” is now on {handoff.workstation}, and fenced here. {_what_happened(handoff)}")
    board.signal(spec.agent, spec.session, "toast", message=message, good=False)
    desktop.notify("handoff: a session was rescued", message)


def keep_fenced(journal: LaptopJournal, undone: Handoff) -> bool:
    """Fence a session again whose rollback has just freed it, if its rescued copy is running. Return whether so."""
    for handoff in journal.of_session(undone.spec.agent, undone.spec.session):
        if handoff.rescued_as and handoff.phase is Phase.RUNNING:
            _fence(handoff)
            return True
    return False


def _what_happened(handoff: Handoff) -> str:
    return f"`handoff rescue` has gone on from its copy there. `handoff back {handoff.id}` brings that home."


def _fence(handoff: Handoff) -> None:
    """Fence the original, unless another handoff has."""
    spec = handoff.spec
    if fences.read(spec.agent, spec.session) is None:
        text = f"{status.FENCE_OPENING} {handoff.workstation}: {_what_happened(handoff)}"
        fences.put(spec.agent, spec.session, Fence(FenceKind.AWAY, handoff.id, text), since=time.time())
