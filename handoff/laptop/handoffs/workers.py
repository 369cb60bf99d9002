"""Making sure that every handoff under way has its worker."""

from __future__ import annotations

import json
import os
from pathlib import Path
from typing import TYPE_CHECKING

from handoff.core.records import Handoff
from handoff.core.states import AT_REST, Phase
from handoff.laptop.handoffs import wakeup
from handoff.laptop.sessions import caller
from handoff.store import auto_standby
from handoff.store.laptop_journal import LaptopJournal
from handoff.system import dirs, files

if TYPE_CHECKING:
    from handoff.link.dial import Dial


def has_worker(id: str) -> bool:
    return files.claimed(dirs.state() / "handoffs" / id / "worker.lock")


def revive(journal: LaptopJournal, handoff: Handoff, dials: list[Dial] | None = None) -> None:
    """A step that was stuck gets another try. A new worker takes the dials out of the list."""
    if handoff.prepared:
        wakeup.wake(handoff.id)
    if handoff.phase not in AT_REST and not has_worker(handoff.id):
        from handoff.system import build, processes

        if handoff.obstacle:
            with journal.edit(handoff.id) as record:
                record.obstacle = None
        dials = dials or []
        command = build.role_command("worker", handoff.id, json.dumps(dials))
        descriptors = [descriptor for dial in dials for descriptor in dial.descriptors]
        processes.detach(command, caller.outside_session(), dirs.handoff(handoff.id) / "worker.log", descriptors)
        for descriptor in descriptors:
            os.close(descriptor)
        dials.clear()


def send_older_commits(handoff: Handoff) -> None:
    if handoff.owes_commits and handoff.phase is Phase.RUNNING and not files.claimed(older_lock(handoff.id)):
        from handoff.system import build, processes

        command = build.role_command("backfill", handoff.id)
        processes.detach(command, caller.outside_session(), dirs.handoff(handoff.id) / "older.log")


def older_lock(id: str) -> Path:
    return dirs.state() / "handoffs" / id / "older.lock"


def open_journal() -> LaptopJournal:
    """Any command revives what has died."""
    journal = LaptopJournal.open()
    for handoff in journal.unfinished() + [each for each in journal.standbys() if not has_worker(each.id)]:
        revive(journal, handoff)
        send_older_commits(handoff)
    auto_standby.ensure_watcher(caller.outside_session())
    return journal
