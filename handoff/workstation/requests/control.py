"""Requests that start the session on the workstation, or open it again."""

from __future__ import annotations

import time

from handoff.core import messages
from handoff.core.errors import AGENT_GONE, Failure
from handoff.core.phases import OWNS, Stage
from handoff.core.records import Report
from handoff.core.session import SessionState
from handoff.mux import registry as multiplexers
from handoff.store import board
from handoff.system import processes
from handoff.workstation.requests import reports
from handoff.workstation.requests.panes import ensure_launcher
from handoff.workstation.session import termination
from handoff.workstation.session.hosted import HostedHandoff

_REPLY_SECONDS = 1


def launch(hosted: HostedHandoff, request: messages.Launch) -> Report:
    """Take the grant, and report as soon as there is news for the laptop, or after a second."""
    spec = hosted.spec()
    if hosted.record().stage is Stage.VERIFIED:
        note = {"text": request.note, "moves": request.moves}
        board.write(board.NOTES, spec.agent, spec.session, note, durable=True)
    if request.is_alone:
        hosted.journal.record_alone(hosted.id)
    hosted.journal.grant(hosted.id, request.shipment, request.prompt)
    hosted.sync_fence()
    if hosted.record().stage is Stage.GRANTED:
        ensure_launcher(hosted)
    if request.is_alone and request.known is None:
        return reports.report(hosted)
    return await_news(hosted, request.known or Report(Stage.VERIFIED))


def await_news(hosted: HostedHandoff, known: Report) -> Report:
    """Return a report on a launch as soon as it differs from the `known` one, or after a second."""
    end = time.monotonic() + _REPLY_SECONDS
    while True:
        # In this order: a launcher that has ended can no longer change the record.
        is_running = hosted.launcher_runs()
        record = hosted.record()
        if record.stage is Stage.LAUNCHED and not is_running:
            hosted.journal.revoke(hosted.id, AGENT_GONE)
        has_settled = record.stage in (Stage.ACCEPTED, Stage.CLOSED) and record.stage is not known.stage
        if has_settled or record.pane.step != known.step or time.monotonic() > end:
            return reports.report(hosted)
        hosted.journal.wait(0.25)


def reopen(hosted: HostedHandoff) -> list[str] | None:
    """See that the session has its pane. If the user has resumed it by hand, return the command that shows that."""
    if hosted.record().stage not in OWNS:
        message = f"Handoff {hosted.id} has no session on the workstation."
        raise Failure("not_away", message, "`handoff status` says where it is.")
    if not hosted.launcher_runs():
        termination.end_agent(hosted)
        for session in hosted.sessions():
            hosted.agent.sessions.unload(session)
        state = hosted.state()
        if state.live and not hosted.agent.sessions.attach_command(hosted.current()):
            return _show_resumed_by_hand(hosted, state)
    ensure_launcher(hosted)
    return None


def _show_resumed_by_hand(hosted: HostedHandoff, state: SessionState) -> list[str]:
    holder = processes.find(state.pid) if state.pid else None
    if holder and not hosted.agent.program.is_shared(holder):
        command = multiplexers.showing(holder.environment())
        if command:
            return command
    as_pid = f", as pid {state.pid}" if holder else ""
    message = f"The session was resumed by hand on the workstation{as_pid}."
    raise Failure("session_open", message, "Go on in that terminal, or quit it and run `handoff open` again.")


def attach(hosted: HostedHandoff, _: messages.Attach) -> list[str]:
    """Return the command that shows the session in a terminal."""
    return reopen(hosted) or hosted.multiplexer.focus(hosted.id)
