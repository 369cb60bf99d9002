"""Making sure that every handoff under way has its worker."""

from __future__ import annotations

import os

from handoff.core.records import Handoff
from handoff.core.states import AT_REST
from handoff.store.journal import Journal
from handoff.system import build, dirs, files, processes

# What marks a process as part of an agent's session. A worker is not, and must not be taken for a job of one.
SESSION_VARIABLES = (
    "HANDOFF_CALLER",
    "HANDOFF_SESSION",
    "OPENCODE_SESSION_ID",
    "CLAUDE_CODE_SESSION_ID",
    "CODEX_THREAD_ID",
)


def outside_session() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if name not in SESSION_VARIABLES}


def has_worker(id: str) -> bool:
    return files.claimed(dirs.state() / "handoffs" / id / "worker.lock")


def revive(journal: Journal, handoff: Handoff) -> None:
    """A step that was stuck gets another try."""
    if handoff.phase not in AT_REST and not has_worker(handoff.id):
        if handoff.setback:
            with journal.edit(handoff.id) as record:
                record.setback = None
        processes.detach(
            build.role_command("worker", handoff.id), outside_session(), dirs.handoff(handoff.id) / "worker.log"
        )


def open_journal() -> Journal:
    """Any command revives a worker that has died."""
    journal = Journal.open()
    for handoff in journal.unfinished():
        revive(journal, handoff)
    return journal
