"""Starting, watching and stopping the session on the workstation."""

from __future__ import annotations

import shutil
import time
from contextlib import suppress
from dataclasses import replace

from handoff.core import messages
from handoff.core.errors import AGENT_GONE, Failure
from handoff.core.records import Report
from handoff.core.session import Activity, SessionState
from handoff.core.states import OWNS, Stage
from handoff.mux import registry as multiplexers
from handoff.store import board, fences
from handoff.store.fences import Fence, FenceKind
from handoff.system import processes
from handoff.workstation.requests import reports
from handoff.workstation.requests.panes import ensure_launcher
from handoff.workstation.session import orphans, termination
from handoff.workstation.session.hosted import GOING_BACK, HAS_LEFT, HostedHandoff

_STOP_SECONDS = 20


def launch(hosted: HostedHandoff, request: messages.Launch) -> Report:
    spec = hosted.spec()
    if hosted.record().stage is Stage.VERIFIED:
        note = {"text": request.note, "moves": request.moves}
        board.write(board.NOTES, spec.agent, spec.session, note, durable=True)
    hosted.journal.grant(hosted.id, request.shipment, request.prompt)
    hosted.sync_fence()
    if hosted.record().stage is Stage.GRANTED:
        ensure_launcher(hosted)
    deadline = time.monotonic() + 1
    while True:
        running, record = hosted.launcher_runs(), hosted.record()
        if record.stage is Stage.LAUNCHED and not running:
            hosted.journal.revoke(hosted.id, AGENT_GONE)
        known = request.known or Report(Stage.VERIFIED)
        settled = record.stage in (Stage.ACCEPTED, Stage.CLOSED) and record.stage is not known.stage
        if settled or record.step != known.step or time.monotonic() > deadline:
            return reports.report(hosted)
        hosted.journal.wait(0.25)


def revoke(hosted: HostedHandoff, request: messages.Revoke) -> None:
    hosted.journal.require_claim(hosted.id, request.claim)
    close(hosted)


def close(hosted: HostedHandoff) -> None:
    """Stopped means that the tombstone is written and the processes are gone."""
    if hosted.record().spec and not hosted.record().imported:
        # It holds only copies, and the disk may be full.
        shutil.rmtree(hosted.folder / "history", ignore_errors=True)
    current = hosted.current() if hosted.record().stage is Stage.ACCEPTED else ""
    record = hosted.journal.revoke(hosted.id)
    if record.spec is None:
        if orphans.is_orphan(hosted):
            orphans.stop(hosted)
        return
    # Once its history is shelved, the session's id may be a later handoff's.
    sessions = _note_sessions(hosted, current) if record.imported and not record.shelved else []
    hosted.sync_fence()
    for companion in sessions[1:]:
        fences.put(record.spec.agent, companion, Fence(FenceKind.COPY, hosted.id, HAS_LEFT), interrupt=True)
    # The launcher rereads the journal under this lock, so it starts nothing from here on.
    with hosted.lock("spawn"):
        termination.end_everything(hosted, sessions)
    _stop_in_servers(hosted, sessions)
    if record.multiplexer:
        with hosted.lock("pane"):
            multiplexers.named(record.multiplexer).close(hosted.id)
    with hosted.lock("overlay"), suppress(OSError):
        hosted.overlay.clear()
    # The session is stopped whether or not there is room to shelve it. The next handoff or `gc` tries again.
    with hosted.lock("files"), suppress(OSError, Failure):
        if hosted.record().imported and not hosted.record().shelved:
            _move_out(hosted, hosted.sessions())
        elif record.spec.standby and not record.imported:
            hosted.discard()


def _note_sessions(hosted: HostedHandoff, current: str) -> list[str]:
    companions = hosted.companions()
    with hosted.journal.edit(hosted.id) as record:
        record.companions, record.current = companions, current or record.current
    return [hosted.spec().session, *companions]


def _stop_in_servers(hosted: HostedHandoff, sessions: list[str]) -> None:
    """A session that was resumed by hand may run in a server that others use too."""
    started = time.monotonic()
    for session in sessions:
        while hosted.agent.sessions.stop(session, True, waited := time.monotonic() - started, ending=True):
            if waited > _STOP_SECONDS:
                message = f"{hosted.agent.label} on the workstation goes on with the session."
                raise Failure("still_running", message, "Stop it there by hand.")
            time.sleep(0.1)
        hosted.agent.sessions.unload(session)


def _move_out(hosted: HostedHandoff, sessions: list[str]) -> None:
    if not hosted.shelf(sessions[0]).exists():
        with hosted.journal.edit(hosted.id) as record:
            record.outgrown = [
                name for name, mark in record.marks.items() if hosted.agent.history.answer(sessions[0], mark).answered
            ]
    # A copy may build on the history that it was made from, so that goes last.
    for session in reversed(sessions):
        hosted.agent.transfer.move_out(session, hosted.shelf(session))
    with hosted.journal.edit(hosted.id) as record:
        record.shelved = True


def pause(hosted: HostedHandoff, request: messages.Pause) -> SessionState | None:
    hosted.journal.require_claim(hosted.id, request.claim)
    if hosted.record().stage is Stage.CLOSED:
        close(hosted)
        return None
    spec, current, doing = hosted.spec(), hosted.current(), hosted.state()
    running = hosted.record().stage is Stage.ACCEPTED
    hosted.journal.pause(hosted.id, request.attempt)
    sessions, started = _note_sessions(hosted, current), time.monotonic()
    with hosted.journal.edit(hosted.id) as record:
        if running and record.stopped != "turn":
            record.stopped = "turn" if doing.live and doing.activity is not Activity.IDLE else "agent" * doing.live
            record.question = doing.detail if doing.activity is Activity.WAITING_INPUT else ""
    for session in sessions:
        board.fence(spec.agent, session, hosted.id, GOING_BACK, request.interrupt, since=time.time(), copy=True)
    # A resume may have overtaken this request.
    if hosted.record().stage is not Stage.PAUSED:
        hosted.sync_fence()
    while True:
        waited = time.monotonic() - started
        states = [
            hosted.agent.sessions.stop(id, request.interrupt, request.waited + waited, ending=True) for id in sessions
        ]
        state = next(filter(None, states), None)
        if state is None or waited > 0.5:
            return state and replace(state, pid=None)
        time.sleep(0.03)


def resume(hosted: HostedHandoff, request: messages.Resume) -> None:
    """`back` has failed. A turn that it stopped goes on in an agent that starts afresh, since that takes a prompt."""
    hosted.journal.require_claim(hosted.id, request.claim)
    with hosted.lock("files"):
        record = hosted.record()
        if record.stage is Stage.PAUSED and request.attempt >= record.paused:
            if record.stopped == "turn":
                termination.end_everything(hosted, hosted.sessions())
            # The launcher outlives its agent by a moment.
            while hosted.launcher_runs() and not hosted.agent_runs() and not hosted.state().live:
                time.sleep(0.05)
        hosted.journal.resume(hosted.id, request.attempt)
    if record.spec:
        hosted.sync_fence()
    if hosted.record().stopped and hosted.record().stage is Stage.ACCEPTED and not hosted.state().live:
        ensure_launcher(hosted)


def reopen(hosted: HostedHandoff) -> list[str] | None:
    """Gives the command that shows a session which was resumed by hand. Otherwise its pane is there afterwards."""
    if hosted.record().stage not in OWNS:
        raise Failure(
            "not_away", f"Handoff {hosted.id} has no session on the workstation.", "`handoff status` says where it is."
        )
    if not hosted.launcher_runs():
        termination.end_agent(hosted)
        for session in hosted.sessions():
            hosted.agent.sessions.unload(session)
        if (state := hosted.state()).live and not hosted.agent.sessions.attach_command(hosted.current()):
            holder = processes.find(state.pid) if state.pid else None
            if (
                holder
                and not hosted.agent.program.is_shared(holder)
                and (argv := multiplexers.showing(holder.environment()))
            ):
                return argv
            message = f"The session was resumed by hand on the workstation{f', as pid {state.pid}' * bool(holder)}."
            raise Failure("session_open", message, "Go on in that terminal, or quit it and run `handoff open` again.")
    ensure_launcher(hosted)
    return None


def attach(hosted: HostedHandoff, _: messages.Attach) -> list[str]:
    return reopen(hosted) or multiplexers.named(hosted.record().multiplexer).focus(hosted.id)
