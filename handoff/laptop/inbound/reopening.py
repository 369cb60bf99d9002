"""Reopening a session that has come home, where the user works."""

from __future__ import annotations

import os
import sys

from handoff.adapters import registry
from handoff.core.errors import Failure
from handoff.core.laptop_record import Handoff
from handoff.core.phases import Phase
from handoff.store import fences
from handoff.store.laptop_journal import LaptopJournal


def last_returned(journal: LaptopJournal) -> Handoff | None:
    """Return the handoff that came home last."""
    returned = [handoff for handoff in journal.all() if handoff.phase is Phase.RETURNED]
    return max(returned, key=lambda handoff: handoff.at_rest_since, default=None)


def reopen(handoff: Handoff) -> str:
    """Run the agent in place of this process. If that is not needed, return what to tell the user instead."""
    result = handoff.back.result
    assert result
    agent = registry.agent(handoff.spec.agent, handoff.environment)
    if fence := fences.read(agent.name, result.session):
        raise Failure("session_away", "That session has moved on since it came back.", fence.message)
    if (state := agent.sessions.state(result.session)).live:
        return f"The session is open already{f' (pid {state.pid})' if state.pid else ''}. Go on with it there."
    if left_out := handoff.sent.flags.left_out:
        message = f"The session was not opened, since it would lack {', '.join(left_out)}."
        raise Failure("flag_needed", message, "Run the command above with that added.")
    agent.program.require()
    sys.stdout.flush()
    os.execv("/bin/sh", ["sh", "-c", result.resume])
