"""`handoff status` with no id: this laptop's handoffs, and those that only a workstation has a record of."""

from __future__ import annotations

import time

from handoff.core.records import Handoff
from handoff.core.states import OVER
from handoff.core.status import View
from handoff.laptop.remote import follow
from handoff.store import fences
from handoff.store.fences import FenceKind
from handoff.store.laptop_journal import LaptopJournal
from handoff.store.workstation_journal import WorkstationJournal
from handoff.system import dirs

_UNRECORDED_SECONDS = 30


def known_ids(away: bool, over: bool) -> list[str]:
    """For completion."""
    recent = LaptopJournal.open().current(time.time() - 86400 * (1 if away else 30))
    found = [handoff.id for handoff in recent if (over if handoff.phase in OVER else away)]
    return found + [record.id for record in WorkstationJournal.hosted_here() if away]


def survey(journal: LaptopJournal) -> tuple[list[View], list[Handoff]]:
    """The overview, and the handoffs that only a workstation has a record of."""
    ids, lost, asked = follow.overview(journal), lost_fences(journal), dirs.state() / "asked"
    # With nothing away, a prompt that shows `status` should not log in each time.
    quiet = asked.exists() and 0 <= time.time() - asked.stat().st_mtime < _UNRECORDED_SECONDS
    if quiet and not lost and not journal.unfinished():
        return follow.ask(journal, ids), []
    from handoff.laptop.remote import unrecorded
    from handoff.laptop.remote.status_poll import Inquiry

    with Inquiry(journal) as inquiry:
        views, found = follow.ask(journal, ids, inquiry), unrecorded.find(journal, inquiry, list(lost))[0]
    if found or journal.unfinished():
        asked.unlink(missing_ok=True)
    else:
        asked.touch()
    return views, [each.handoff() for each in found]


def lost_fences(journal: LaptopJournal) -> dict[str, tuple[str, str]]:
    """The agent and session of each handoff that a fence names, and that the journal lacks."""
    return {
        fence.handoff: names
        for names, fence in fences.every().items()
        if fence.kind is FenceKind.AWAY and fence.handoff and not journal.has(fence.handoff)
    }
