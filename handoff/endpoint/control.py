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
from handoff.core.session import Pulse
from handoff.core.states import OWNS, Stage
from handoff.endpoint import observe
from handoff.endpoint.stay import RUN_VARIABLE, Stay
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
        _end_processes(stay, everything=False)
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
        board.write(
            board.NOTES, visit.agent, visit.session, {"text": request.note, "moves": request.moves}, durable=True
        )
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


def revoke(stay: Stay, _: messages.Revoke) -> None:
    close(stay)


def close(stay: Stay) -> None:
    """Stopped means that the tombstone is written and the processes are gone."""
    if not stay.guest().imported:
        # It holds only copies, and the disk may be full.
        shutil.rmtree(stay.folder / "history", ignore_errors=True)
    guest = stay.ledger.revoke(stay.id)
    if guest.visit is None:
        return
    # The launcher rereads the ledger under this lock, so it starts nothing from here on.
    with stay.lock("spawn"):
        _end_processes(stay, everything=True)
    stay.mind_fence()
    if guest.multiplexer:
        with stay.lock("pane"):
            multiplexers.named(guest.multiplexer).close(stay.id)
    # The session is stopped whether or not there is room to shelve it. The next handoff or `gc` tries again.
    with stay.lock("files"), suppress(OSError, Failure):
        guest, session = stay.guest(), stay.visit().session
        if guest.imported and not guest.shelved:
            if not (stay.folder / "shelf").exists():
                with stay.ledger.edit(stay.id) as guest:
                    guest.outgrown = [
                        name for name, mark in guest.marks.items() if stay.agent.news(session, mark).answered
                    ]
            stay.agent.shelve(session, stay.folder / "shelf")
            with stay.ledger.edit(stay.id) as guest:
                guest.shelved = True


def _end_processes(stay: Stay, everything: bool) -> None:
    """The agent's own processes; with `everything`, also what its tools left running."""
    recorded = stay.guest().processes

    def select() -> set[int]:
        roots = {int(pid) for pid, born in recorded.items() if birth(int(pid)) == born}
        strays = {process.pid for process in processes.marked(RUN_VARIABLE, stay.id)} if everything else set()
        return roots | strays | {child.pid for child in processes.descendants(roots)} if roots or strays else set()

    if not processes.end(select):
        raise Failure(
            "still_running", "A process of the agent on the workstation cannot be ended.", "End it there by hand."
        )


def pause(stay: Stay, request: messages.Pause) -> Pulse | None:
    if stay.guest().stage is Stage.CLOSED:
        close(stay)
        return None
    visit = stay.visit()
    stay.ledger.pause(stay.id, request.attempt)
    with stay.ledger.edit(stay.id) as guest:
        guest.companions = sorted({*guest.companions, *stay.companions()})
    sessions, started = [visit.session, *guest.companions], time.monotonic()
    for session in sessions:
        board.fence(visit.agent, session, stay.id, "This work is on its way back to the laptop.", request.interrupt)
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
    stay.ledger.resume(stay.id, request.attempt)
    if stay.guest().visit:
        stay.mind_fence()


def reopen(stay: Stay) -> None:
    if stay.guest().stage not in OWNS:
        raise Failure(
            "not_away", f"Handoff {stay.id} has no session on the workstation.", "`handoff status` says where it is."
        )
    ensure_launcher(stay)


def attach(stay: Stay, _: messages.Attach) -> list[str]:
    reopen(stay)
    return multiplexers.named(stay.guest().multiplexer).focus(stay.id)
