"""Requests up to the grant: admitting a session, and receiving its files and history."""

from __future__ import annotations

import os
import time
from functools import cache
from pathlib import Path

from handoff.adapters import registry
from handoff.cargo.crate import Crate
from handoff.cargo.unpacker import Unpacker, plant
from handoff.core import messages
from handoff.core.errors import CLOSED_THERE, Failure, Notice
from handoff.core.records import Visit
from handoff.core.states import Stage
from handoff.endpoint import control, foresight
from handoff.endpoint.stay import Stay
from handoff.git import seeds
from handoff.git.writer import Writer
from handoff.mux import registry as multiplexers
from handoff.system import dirs, files, login, machine

CLOCK_WAIT_SECONDS = 10


@cache
def _unpacker(stay: Stay) -> Unpacker:
    return Unpacker(Crate(stay.folder / "out"), stay.root)


def _welcome(stay: Stay, visit: Visit) -> None:
    """What both of the laptop's connections need first."""
    with stay.lock("pane"):
        guest = stay.ledger.admit(visit)
        if guest.multiplexer:
            return
        agent = registry.agent(visit.agent)
        agent.require_program("the workstation")
        multiplexer = multiplexers.choose(visit.multiplexer)
        if problem := login.logout_problem():
            raise Failure.of(problem)
        for other in stay.ledger.of_session(visit.agent, visit.session):
            if other.id != visit.id and (other.stage is not Stage.CLOSED or (other.imported and not other.shelved)):
                control.close(Stay(stay.ledger, other.id))
        if stay.agent.mark(visit.session):
            message = f"The workstation has a {agent.label} session of its own with this id."
            raise Failure("session_exists", message, "Resume that one there, or delete it there and try again.")
        with files.locked(dirs.state() / "install.lock"):
            agent.install()
        with stay.ledger.edit(stay.id) as guest:
            guest.multiplexer = multiplexer.name


def require_clock(newest: float) -> None:
    """opencode 1.x sorts by the clock: a prompt dated before the history is never answered, and no error shows."""
    behind = newest - time.time()
    if behind > CLOCK_WAIT_SECONDS:
        message = f"The workstation's clock is {behind:.0f} s behind the session's history."
        raise Failure("clock_behind", message, "Set both clocks (`timedatectl set-ntp true`), then try again.")


def admit(stay: Stay, request: messages.Admit) -> messages.Admitted:
    if request.visit.profile.newest:
        require_clock(max(request.visit.profile.newest, request.time))
    _welcome(stay, request.visit)
    have = {}
    with stay.lock("files"):
        for hint in request.repos:
            earlier = [
                dirs.worktrees(guest.id) / tree.place
                for guest in reversed(stay.ledger.all())
                for tree in (guest.visit.worktrees if guest.visit and guest.unpacked and guest.id != stay.id else [])
                if tree.source == hint.source and (dirs.worktrees(guest.id) / tree.place).exists()
            ]
            seed, have[hint.place] = seeds.find(hint, earlier)
            plant(stay.root, hint.place, hint.object_format, seed)
    return messages.Admitted(str(stay.root), have, held(stay, None), machine.free_bytes())


def open_pane(stay: Stay, request: messages.OpenPane) -> None:
    _welcome(stay, request.visit)
    control.ensure_launcher(stay)


def held(stay: Stay, _: messages.Held | None) -> dict[str, int]:
    return _unpacker(stay).crate.sizes()


def put(stay: Stay, request: messages.Put, chunk: bytes) -> None:
    _unpacker(stay).crate.put(request.name, request.offset, chunk)


def unpack(stay: Stay, request: messages.Unpack) -> str:
    visit, unpacker = stay.visit(), _unpacker(stay)
    with stay.lock("files"):
        stay.ledger.begin_writing(stay.id, request.shipment)
        unpacker.unpack(request.shipment)
        # The session may have worked in a folder that git does not see.
        Writer(stay.root).folder(visit.cwd_place)
        if request.profile:
            require_clock(request.profile.newest)
            _import_history(stay, request)
            for folder in {folder.stat().st_dev: folder for folder in (stay.root, stay.folder, Path.home())}.values():
                files.flush(folder)
        stay.ledger.finish_writing(stay.id, request.shipment, final=request.profile is not None)
        if request.profile is None:
            stay.agent.warm_up(stay.cwd)
    return os.fspath(stay.agent.outputs(visit.session) or "")


def _import_history(stay: Stay, request: messages.Unpack) -> None:
    session = stay.visit().session
    with stay.ledger.edit(stay.id) as guest:
        assert guest.visit and request.profile
        guest.imported, guest.visit.profile = True, request.profile
    stay.mind_fence()
    _unpacker(stay).history(request.shipment, stay.folder / "history")
    stay.agent.warm_up()
    stay.agent.receive(stay.folder / "history", session, stay.cwd)
    with stay.ledger.edit(stay.id) as guest:
        guest.marks["arrived"] = stay.agent.mark(session)


def ready(stay: Stay, request: messages.Ready) -> list[Notice]:
    while not stay.guest().unpacked and stay.guest().stage is not Stage.CLOSED:
        time.sleep(0.02)
    warnings = foresight.warnings(request, [stay.root / tree.place for tree in stay.visit().worktrees])
    while True:
        running, guest = stay.launcher_runs(), stay.guest()
        if guest.stage is Stage.CLOSED:
            raise Failure.of(guest.error or CLOSED_THERE)
        if not running:
            # It was there when the other connection ended, and this one has not been cut since.
            raise Failure.of(login.ended_at_logout())
        if guest.ready and guest.outlived_login:
            return warnings
        time.sleep(0.01)
