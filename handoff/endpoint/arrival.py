"""Requests up to the grant: admitting a session, and receiving its files and history."""

from __future__ import annotations

import os
import threading
import time
from functools import cache
from pathlib import Path

from handoff.cargo.crate import Crate
from handoff.cargo.unpacker import Unpacker, plant
from handoff.core import messages
from handoff.core.errors import CLOSED_THERE, Failure, Notice
from handoff.core.states import Stage
from handoff.endpoint import foresight
from handoff.endpoint.stay import Stay
from handoff.endpoint.welcome import welcome
from handoff.git import seeds
from handoff.git.writer import Writer
from handoff.system import dirs, files, login, machine

CLOCK_WAIT_SECONDS = 10


@cache
def _unpacker(stay: Stay) -> Unpacker:
    return Unpacker(Crate(stay.folder / "out"), stay.root)


def require_clock(newest: float) -> None:
    """opencode 1.x sorts by the clock: a prompt dated before the history is never answered, and no error shows."""
    behind = newest - time.time()
    if behind > CLOCK_WAIT_SECONDS:
        message = f"The workstation's clock is {behind:.0f} s behind the session's history."
        raise Failure("clock_behind", message, "Set both clocks (`timedatectl set-ntp true`), then try again.")


def admit(stay: Stay, request: messages.Admit) -> messages.Admitted:
    if request.visit.profile.newest:
        require_clock(max(request.visit.profile.newest, request.time))
    welcome(stay, request.visit)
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
            # So that the flush after the fence has little left to write.
            threading.Thread(target=files.flush, args=(stay.root,), daemon=True).start()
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
        stay.ledger.wait(0.25)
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
        stay.ledger.wait(0.25)
