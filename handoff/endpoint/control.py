"""Starting, watching and stopping the session on the workstation."""

from __future__ import annotations

import json
import os
import shutil
import time
from contextlib import suppress
from dataclasses import replace

from handoff.core import messages
from handoff.core.errors import AGENT_GONE, Failure
from handoff.core.records import Report
from handoff.core.session import Activity, Pulse
from handoff.core.states import OWNS, Stage
from handoff.endpoint import ending, observe
from handoff.endpoint.stay import GOING_BACK, Stay
from handoff.mux import registry as multiplexers
from handoff.store import board
from handoff.system import build, files, processes
from handoff.system.birth import birth

_LAUNCHER_SECONDS = 20


def ensure_launcher(stay: Stay) -> None:
    with stay.lock("pane"):
        if stay.launcher_runs():
            return
        visit, multiplexer = stay.visit(), multiplexers.named(stay.guest().multiplexer)
        # What a killed launcher left running would be a second copy.
        ending.end_agent(stay)
        multiplexer.close(stay.id)
        with stay.ledger.edit(stay.id) as guest:
            guest.processes, guest.ready, guest.dialog = {}, False, ""
        # Not on the command line, which herdr saves. The launcher deletes the file as it reads it.
        orders = stay.folder / "orders.json"
        files.write(orders, json.dumps({"environment": dict(os.environ), "opener": [os.getpid(), birth(os.getpid())]}))
        try:
            multiplexer.place(
                visit.group, stay.id, visit.title or visit.agent, build.role_command("launcher", str(orders))
            )
            deadline = time.monotonic() + _LAUNCHER_SECONDS
            while orders.exists():
                if time.monotonic() > deadline:
                    raise multiplexer.failure("nothing started in the new pane")
                time.sleep(0.01)
        finally:
            orders.unlink(missing_ok=True)


def launch(stay: Stay, request: messages.Launch) -> Report:
    visit = stay.visit()
    if stay.guest().stage is Stage.VERIFIED:
        note = {"text": request.note, "moves": request.moves, "hosted": stay.id}
        board.write(board.NOTES, visit.agent, visit.session, note, durable=True)
    stay.ledger.grant(stay.id, request.shipment, request.prompt)
    stay.mind_fence()
    if stay.guest().stage is Stage.GRANTED:
        ensure_launcher(stay)
    deadline = time.monotonic() + 1
    while True:
        running, guest = stay.launcher_runs(), stay.guest()
        if guest.stage is Stage.LAUNCHED and not running:
            stay.ledger.revoke(stay.id, AGENT_GONE)
        known = request.known or Report(Stage.VERIFIED)
        settled = guest.stage in (Stage.ACCEPTED, Stage.CLOSED) and guest.stage is not known.stage
        if settled or guest.step != known.step or time.monotonic() > deadline:
            return observe.report(stay)
        stay.ledger.wait(0.25)


def revoke(stay: Stay, request: messages.Revoke) -> None:
    stay.ledger.require_claim(stay.id, request.claim)
    close(stay)


def close(stay: Stay) -> None:
    """Stopped means that the tombstone is written and the processes are gone."""
    if not stay.guest().imported:
        # It holds only copies, and the disk may be full.
        shutil.rmtree(stay.folder / "history", ignore_errors=True)
    current = stay.current() if stay.guest().stage is Stage.ACCEPTED else ""
    guest = stay.ledger.revoke(stay.id)
    if guest.visit is None:
        return
    # Once its history is shelved, the session's id may be a later handoff's.
    sessions = _note_sessions(stay, current) if guest.imported and not guest.shelved else []
    stay.mind_fence()
    for companion in sessions[1:]:
        board.fence(guest.visit.agent, companion, stay.id, "This work has left the workstation.", True, copy=True)
    # The launcher rereads the ledger under this lock, so it starts nothing from here on.
    with stay.lock("spawn"):
        ending.end_everything(stay, sessions)
    _stop_in_servers(stay, sessions)
    if guest.multiplexer:
        with stay.lock("pane"):
            multiplexers.named(guest.multiplexer).close(stay.id)
    # The session is stopped whether or not there is room to shelve it. The next handoff or `gc` tries again.
    with stay.lock("files"), suppress(OSError, Failure):
        if stay.guest().imported and not stay.guest().shelved:
            _shelve(stay, stay.sessions())


def _note_sessions(stay: Stay, current: str) -> list[str]:
    companions = stay.companions()
    with stay.ledger.edit(stay.id) as guest:
        guest.companions, guest.current = companions, current or guest.current
    return [stay.visit().session, *companions]


def _stop_in_servers(stay: Stay, sessions: list[str]) -> None:
    """A session that was resumed by hand may run in a server that others use too."""
    started = time.monotonic()
    for session in sessions:
        while stay.agent.stop(session, True, waited := time.monotonic() - started, ending=True):
            if waited > _LAUNCHER_SECONDS:
                message = f"{stay.agent.label} on the workstation goes on with the session."
                raise Failure("still_running", message, "Stop it there by hand.")
            time.sleep(0.1)
        stay.agent.unload(session)


def _shelve(stay: Stay, sessions: list[str]) -> None:
    if not stay.shelf(sessions[0]).exists():
        with stay.ledger.edit(stay.id) as guest:
            guest.outgrown = [name for name, mark in guest.marks.items() if stay.agent.news(sessions[0], mark).answered]
    # A copy may build on the history that it was made from, so that goes last.
    for session in reversed(sessions):
        stay.agent.shelve(session, stay.shelf(session))
    with stay.ledger.edit(stay.id) as guest:
        guest.shelved = True


def pause(stay: Stay, request: messages.Pause) -> Pulse | None:
    stay.ledger.require_claim(stay.id, request.claim)
    if stay.guest().stage is Stage.CLOSED:
        close(stay)
        return None
    visit, current, doing = stay.visit(), stay.current(), stay.pulse()
    running = stay.guest().stage is Stage.ACCEPTED
    stay.ledger.pause(stay.id, request.attempt)
    sessions, started = _note_sessions(stay, current), time.monotonic()
    with stay.ledger.edit(stay.id) as guest:
        if running and guest.stopped != "turn":
            guest.stopped = "turn" if doing.live and doing.activity is not Activity.IDLE else "agent" * doing.live
            guest.question = doing.detail if doing.activity is Activity.WAITING_INPUT else ""
    for session in sessions:
        board.fence(visit.agent, session, stay.id, GOING_BACK, request.interrupt, since=time.time(), copy=True)
    # A resume may have overtaken this request.
    if stay.guest().stage is not Stage.PAUSED:
        stay.mind_fence()
    while True:
        waited = time.monotonic() - started
        pulses = [stay.agent.stop(id, request.interrupt, request.waited + waited, ending=True) for id in sessions]
        pulse = next(filter(None, pulses), None)
        if pulse is None or waited > 0.5:
            return pulse and replace(pulse, pid=None)
        time.sleep(0.03)


def resume(stay: Stay, request: messages.Resume) -> None:
    """`back` has failed. A turn that it stopped goes on in an agent that starts afresh, since that takes a prompt."""
    stay.ledger.require_claim(stay.id, request.claim)
    with stay.lock("files"):
        guest = stay.guest()
        if guest.stage is Stage.PAUSED and request.attempt >= guest.paused:
            if guest.stopped == "turn":
                ending.end_everything(stay, stay.sessions())
            # The launcher outlives its agent by a moment.
            while stay.launcher_runs() and not stay.agent_runs() and not stay.pulse().live:
                time.sleep(0.05)
        stay.ledger.resume(stay.id, request.attempt)
    if guest.visit:
        stay.mind_fence()
    if stay.guest().stopped and stay.guest().stage is Stage.ACCEPTED and not stay.pulse().live:
        ensure_launcher(stay)


def reopen(stay: Stay) -> list[str] | None:
    """Gives the command that shows a session which was resumed by hand. Otherwise its pane is there afterwards."""
    if stay.guest().stage not in OWNS:
        raise Failure(
            "not_away", f"Handoff {stay.id} has no session on the workstation.", "`handoff status` says where it is."
        )
    if not stay.launcher_runs():
        ending.end_agent(stay)
        for session in stay.sessions():
            stay.agent.unload(session)
        if (pulse := stay.pulse()).live and not stay.agent.attach_command(stay.current()):
            holder = processes.find(pulse.pid) if pulse.pid else None
            if holder and not stay.agent.is_shared(holder) and (argv := multiplexers.showing(holder.environment())):
                return argv
            message = f"The session was resumed by hand on the workstation{f', as pid {pulse.pid}' * bool(holder)}."
            raise Failure("session_open", message, "Go on in that terminal, or quit it and run `handoff open` again.")
    ensure_launcher(stay)
    return None


def attach(stay: Stay, _: messages.Attach) -> list[str]:
    return reopen(stay) or multiplexers.named(stay.guest().multiplexer).focus(stay.id)
