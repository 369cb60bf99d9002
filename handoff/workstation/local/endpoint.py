"""Serving a command that is run on the workstation itself, as from a phone, with no laptop in between."""

from __future__ import annotations

import os

from handoff.core.laptop_record import Handoff, Takeover
from handoff.core.messages import R, Request
from handoff.core.phases import Phase
from handoff.core.records import Progress
from handoff.core.status import View
from handoff.core.workstation_record import WorkstationRecord
from handoff.store.workstation_journal import WorkstationJournal
from handoff.system import dirs, login
from handoff.workstation.requests.dispatch import Dispatcher


def hosted_handoffs() -> list[Handoff]:
    """List the sessions that run here, as their laptops would have them, so that the same code can show them."""
    return [_as_on_its_laptop(record, Phase.RUNNING) for record in WorkstationJournal.hosted_here()]


def standbys() -> list[View]:
    """List the copies that laptops keep here, each with its age."""
    return [
        View(
            _as_on_its_laptop(record, Phase.STANDBY),
            Progress(synced_at=record.arrival.copied, behind=True),
            hosted=True,
        )
        for record in WorkstationJournal.standbys_here()
    ]


def _as_on_its_laptop(record: WorkstationRecord, phase: Phase) -> Handoff:
    assert record.spec
    handoff = Handoff(record.spec, os.uname().nodename, record.spec.source_cwd, phase=phase)
    handoff.takeover = Takeover(record.claim.token)
    handoff.place_below(str(dirs.worktrees(record.id)))
    return handoff


class LocalEndpoint:
    """Answers requests in this process."""

    def __init__(self) -> None:
        self._environment = login.interactive_environment()
        self._dispatcher = Dispatcher()

    def call(self, request: Request[R], body: bytes = b"") -> R:
        """Return the reply. As over SSH, the login shell's environment is used: a request may restart the agent."""
        callers = dict(os.environ)
        login.adopt(self._environment)
        try:
            return self._dispatcher.call(request, body)
        finally:
            login.adopt(callers)
