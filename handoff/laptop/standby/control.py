"""Putting a session on standby, and taking it off."""

from __future__ import annotations

from contextlib import suppress

from handoff.core.errors import Failure, Notice
from handoff.core.laptop_record import Handoff, StandbyInfo
from handoff.core.phases import Event, Phase
from handoff.core.session import Session
from handoff.laptop.handoffs import workers
from handoff.laptop.outbound import begin
from handoff.store import settings
from handoff.store.laptop_journal import LaptopJournal
from handoff.system import retry

# The workstation keeps a standby this much longer than the laptop, so that the laptop's clock runs out first.
_GRACE = 1.1
_STOP_SECONDS = 10


def prepare(journal: LaptopJournal, session: Session, options: begin.StartOptions, for_lid: bool = False) -> Handoff:
    """Record a standby and start its worker, or return the one that the session has."""
    wanted = begin.checked_handoff(journal, session, options)
    wanted.phase = Phase.STANDBY
    wanted.standby = StandbyInfo(prepared=True, automatic=options.in_background, for_lid=for_lid)
    wanted.request.shallow = False
    wanted.spec.standby_seconds = settings.load().at(wanted.workstation).standby_seconds * _GRACE
    (handoff,) = begin.record(journal, [wanted])
    if handoff.phase is not Phase.STANDBY:
        message = f"The session is in handoff {handoff.id}, with {handoff.workstation}."
        raise Failure("session_away", message, f"`handoff status {handoff.id}` says what is next.")
    if _what_and_where(handoff) != _what_and_where(wanted):
        stop(journal, [handoff])
        return prepare(journal, session, options, for_lid)
    journal.join_standby(handoff.id, wanted.request.batch, wanted.request.without)
    workers.ensure_worker(journal, handoff)
    return handoff


def record_refusal(journal: LaptopJournal, session: Session, options: begin.StartOptions, refusal: Notice) -> None:
    """Record a standby that could not even be begun as one that has failed, so that commands can say why."""
    # With no workstation to go to, there is nothing to record it with.
    with suppress(Failure):
        failed = begin.refused(session, options, Failure.of(refusal))
        failed.standby = StandbyInfo(prepared=True, automatic=True, for_lid=True)
        failed.spec.standby_seconds = settings.load().at(failed.workstation).standby_seconds
        journal.adopt(failed)


def _what_and_where(handoff: Handoff) -> object:
    return handoff.workstation, handoff.source_cwd, {tree.source: tree.setup for tree in handoff.spec.worktrees}


def stop(journal: LaptopJournal, standbys: list[Handoff]) -> list[Handoff]:
    """End these standbys, and return their records.

    Their workers tell the workstation. One that cannot be reached gives its copy up by itself.
    """
    for standby in standbys:
        journal.move(standby.id, Event.CANCEL, seen=standby)
        workers.ensure_worker(journal, standby)
    retry.until(lambda: not any(workers.has_worker(standby.id) for standby in standbys), _STOP_SECONDS, 0.05)
    return [journal.get(standby.id) for standby in standbys]
