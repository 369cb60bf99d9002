"""Listing this laptop's handoffs, and those that only a workstation has a record of."""

from __future__ import annotations

import time
from dataclasses import replace

from handoff.core.laptop_record import Handoff
from handoff.core.status import View
from handoff.laptop.inbound import conflicts
from handoff.laptop.remote import follow, unrecorded
from handoff.laptop.remote.status_poll import StatusPoll
from handoff.store.laptop_journal import LaptopJournal
from handoff.system import dirs

# With nothing away, a shell's prompt that shows `status` should not log in each time.
_QUIET_SECONDS = 30


def list_handoffs(journal: LaptopJournal) -> tuple[list[View], list[Handoff]]:
    """Return the handoffs that are recent or not merged, and the running ones that this laptop has no record of."""
    views, unknown = _list(journal)
    unmerged = {each.id: each for each in journal.beside_checkouts() if conflicts.unmerged(each)}
    older = [View(each) for id, each in unmerged.items() if all(view.handoff.id != id for view in views)]
    return [replace(view, unmerged=view.handoff.id in unmerged) for view in older + views], unknown


def _list(journal: LaptopJournal) -> tuple[list[View], list[Handoff]]:
    ids = follow.recent_ids(journal)
    lost = unrecorded.lost_fences(journal)
    # This file's mtime is when the workstations were last asked and no session was found to be away.
    asked = dirs.state() / "asked"
    is_quiet = asked.exists() and 0 <= time.time() - asked.stat().st_mtime < _QUIET_SECONDS
    if is_quiet and not (lost or journal.unfinished() or journal.with_pending()):
        return follow.ask(journal, ids), []
    with StatusPoll(journal) as poll:
        search = unrecorded.Search(journal, poll, list(lost))
        views = follow.ask(journal, ids, poll)
        away = len(journal.unfinished())
        unknown, _ = search.fence_found()
        if len(journal.unfinished()) > away:
            views = follow.ask(journal, follow.recent_ids(journal), poll)
    if unknown or journal.unfinished():
        asked.unlink(missing_ok=True)
    else:
        asked.touch()
    return views, [each.handoff() for each in unknown]
