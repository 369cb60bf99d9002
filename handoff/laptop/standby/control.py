"""`handoff prepare`: putting a session on standby, and taking it off."""

from __future__ import annotations

from handoff.core.errors import Failure
from handoff.core.records import Handoff
from handoff.core.session import Session
from handoff.core.states import Event, Phase
from handoff.laptop.handoffs import workers
from handoff.laptop.outbound import begin
from handoff.store import settings
from handoff.store.laptop_journal import LaptopJournal
from handoff.system import retry

# So that the laptop's own clock runs out first.
_GRACE = 1.1
_STOP_SECONDS = 10


def prepare(journal: LaptopJournal, session: Session, options: begin.StartOptions, automatic: bool = False) -> Handoff:
    wanted = begin.checked(journal, session, options)
    wanted.phase, wanted.prepared, wanted.automatic, wanted.shallow = Phase.STANDBY, True, automatic, False
    wanted.spec.standby = settings.load().at(wanted.workstation).standby_seconds * _GRACE
    (handoff,) = journal.begin(wanted)
    if handoff.phase is not Phase.STANDBY:
        message = f"The session is in handoff {handoff.id}, with {handoff.workstation}."
        raise Failure("session_away", message, f"`handoff status {handoff.id}` says what is next.")
    if (handoff.workstation, handoff.source_cwd) != (wanted.workstation, wanted.source_cwd):
        stop(journal, [handoff])
        return prepare(journal, session, options, automatic)
    with journal.edit(handoff.id) as record:
        record.without = list(dict.fromkeys(record.without + wanted.without))
    workers.revive(journal, handoff, options.dials.get(handoff.workstation))
    return handoff


def stop(journal: LaptopJournal, standbys: list[Handoff]) -> list[Handoff]:
    """Their workers tell the workstation. One that cannot be reached gives its copy up by itself."""
    for standby in standbys:
        journal.move(standby.id, Event.CANCEL, standby)
        workers.revive(journal, standby)
    retry.until(lambda: not any(workers.has_worker(standby.id) for standby in standbys), _STOP_SECONDS, 0.05)
    return [journal.get(standby.id) for standby in standbys]
