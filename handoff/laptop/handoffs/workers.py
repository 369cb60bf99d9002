"""Making sure that every handoff under way has its worker. A command only records what it wants, and calls this."""

from __future__ import annotations

from pathlib import Path

from handoff.core.laptop_record import Handoff
from handoff.core.phases import AT_REST, OVER, Phase
from handoff.laptop.handoffs import wake
from handoff.link import shared_login
from handoff.sessions import caller
from handoff.store import auto_standby, workstations
from handoff.store.laptop_journal import LaptopJournal
from handoff.store.workstations import Workstation
from handoff.system import build, dirs, files, processes


def open_journal() -> LaptopJournal:
    """Open the journal for a command, and start again whatever process of a handoff has died."""
    journal = LaptopJournal.open()
    for handoff in journal.unfinished() + journal.standbys():
        ensure_worker(journal, handoff)
        ensure_older_commits_follow(handoff)
    auto_standby.ensure_watcher(caller.outside_session())
    return journal


def has_worker(id: str) -> bool:
    """Return whether this handoff's worker runs."""
    return files.claimed(dirs.state() / "handoffs" / id / "worker.lock")


def ensure_worker(journal: LaptopJournal, handoff: Handoff) -> None:
    """Start a worker if the handoff needs one and has none. This gives a stuck step another try."""
    if handoff.phase in AT_REST or has_worker(handoff.id):
        return
    if handoff.obstacle:
        journal.set_obstacle(handoff.id, None)
    command = build.role_command("worker", handoff.id)
    processes.detach(command, caller.outside_session(), dirs.handoff(handoff.id) / "worker.log")


def log_in_and_ensure_worker(journal: LaptopJournal, handoff: Handoff) -> None:
    """Start a worker after a command has moved its handoff. A second factor is asked for first, in this terminal."""
    workstation = workstations.enrolled().get(handoff.workstation)
    if workstation and handoff.phase not in (*OVER, Phase.UNDOING):
        log_in(workstation)
    ensure_worker(journal, handoff)


def log_in(workstation: Workstation) -> None:
    """Ask for the workstation's second factor, if it wants one. A worker has no terminal to ask in."""
    if shared_login.can_ask(workstation):
        wake.ahead(workstation)
        shared_login.ensure(workstation)


def older_lock(id: str) -> Path:
    """Return the lock of the process that sends a handoff's old commits."""
    return dirs.state() / "handoffs" / id / "older.lock"


def ensure_older_commits_follow(handoff: Handoff) -> None:
    """Start the process that sends old commits, if some are missing there and none runs."""
    if handoff.sent.owes_commits and handoff.phase is Phase.RUNNING and not files.claimed(older_lock(handoff.id)):
        command = build.role_command("backfill", handoff.id)
        processes.detach(command, caller.outside_session(), dirs.handoff(handoff.id) / "older.log")
