"""For a command that is run on the workstation itself, as from a phone: its handoffs, with no laptop in between."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, cast

from handoff.core.records import Handoff
from handoff.core.states import Phase
from handoff.store.workstation_journal import WorkstationJournal
from handoff.system import dirs

if TYPE_CHECKING:
    from handoff.core.messages import R, Request


def handoffs() -> list[Handoff]:
    """As their laptops would have them, with no report yet."""
    found = []
    for record in WorkstationJournal.hosted_here():
        assert record.spec
        spec, root = record.spec, dirs.worktrees(record.id)
        for tree in spec.worktrees:
            tree.path = str(root / tree.place)
        cwd = os.path.normpath(root / spec.cwd_place)
        found.append(
            Handoff(spec, os.uname().nodename, spec.source_cwd, phase=Phase.RUNNING, cwd=cwd, claim=record.claim)
        )
    return found


class LocalEndpoint:
    def __init__(self) -> None:
        # A laptop's `status` loads this module too, and needs none of what is imported below.
        from handoff.system import login

        # That of an endpoint, since it may reopen an agent.
        self._environment = login.interactive_environment()
        self._journal = WorkstationJournal.open()

    def call(self, request: Request[R]) -> R:
        from handoff.system import login
        from handoff.workstation.requests.handlers import HANDLERS
        from handoff.workstation.session.hosted import HostedHandoff

        subject = HostedHandoff(self._journal, request.id) if hasattr(request, "id") else self._journal
        callers = dict(os.environ)
        login.adopt(self._environment)
        try:
            return cast("R", HANDLERS[type(request)](subject, request))
        finally:
            login.adopt(callers)
