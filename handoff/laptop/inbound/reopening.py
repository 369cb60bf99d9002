"""Reopening a session that has come home, where the user works."""

from __future__ import annotations

import os
import sys

from handoff.adapters import registry
from handoff.adapters.base import hosts
from handoff.core.errors import Failure
from handoff.core.laptop_record import Handoff
from handoff.core.phases import Phase
from handoff.store import fences
from handoff.store.laptop_journal import LaptopJournal
from handoff.system import desktop


def last_returned(journal: LaptopJournal) -> Handoff | None:
    """Return the handoff that came home last."""
    returned = [handoff for handoff in journal.all() if handoff.phase is Phase.RETURNED]
    return max(returned, key=lambda handoff: handoff.at_rest_since, default=None)


def reopen(handoff: Handoff, has_terminal: bool) -> str:
    """Open the editor's link, or else run the agent in place of this process. Return what to tell the user."""
    result = handoff.back.result
    assert result
    agent = registry.agent(handoff.spec.agent, handoff.environment)
    if fence := fences.read(agent.name, result.session):
        raise Failure("session_away", "That session has moved on since it came back.", fence.message)
    if result.link and desktop.open_link(result.link):
        return f"Opened it in {hosts.label(handoff.host)}."
    if (state := agent.sessions.state(result.session)).live:
        return f"The session is open already{f' (pid {state.pid})' if state.pid else ''}. Go on with it there."
    if left_out := handoff.sent.flags.left_out:
        message = f"The session was not opened, since it would lack {', '.join(left_out)}."
        raise Failure("flag_needed", message, "Run the command above with that added.")
    if not has_terminal:
        message = "The session is home, but only a terminal can run its agent."
        raise Failure("no_terminal", message, f"Run `handoff back {handoff.id} --resume` in one.")
    agent.program.require()
    sys.stdout.flush()
    os.execv("/bin/sh", ["sh", "-c", result.resume])
