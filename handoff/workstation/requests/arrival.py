"""Admitting a session, and receiving its files, its history and the old commits that follow."""

from __future__ import annotations

import os
import shutil
import threading
import time
from functools import cache
from pathlib import Path

from handoff.core import messages
from handoff.core.errors import CLOSED_THERE, Failure
from handoff.core.readback import Readback
from handoff.core.states import Stage
from handoff.git import local_clones, shallow
from handoff.git.snapshot import Repo
from handoff.git.writer import Writer
from handoff.shipment.folder import ShipmentFolder
from handoff.shipment.unpacker import Unpacker, init_repo
from handoff.system import dirs, files, login, machine
from handoff.workstation.host import logout_probe
from handoff.workstation.requests import panes
from handoff.workstation.requests.admission import admit
from handoff.workstation.session.hosted import HostedHandoff

CLOCK_WAIT_SECONDS = 10


@cache
def _unpacker(hosted: HostedHandoff) -> Unpacker:
    return Unpacker(ShipmentFolder(hosted.folder / "out"), hosted.root)


def require_clock(newest: float) -> None:
    """An agent that orders its history by the clock never answers a prompt dated before it, and shows no error."""
    behind = newest - time.time()
    if behind > CLOCK_WAIT_SECONDS:
        message = f"The workstation's clock is {behind:.0f} s behind the session's history."
        raise Failure("clock_behind", message, "Set both clocks (`timedatectl set-ntp true`), then try again.")


def begin(hosted: HostedHandoff, request: messages.Admit) -> messages.Admitted:
    if request.spec.profile.newest:
        require_clock(max(request.spec.profile.newest, request.time))
    admit(hosted, request.spec)
    have = {}
    with hosted.lock("files"):
        for hint in request.repos:
            earlier = [
                dirs.worktrees(record.id) / tree.place
                for record in reversed(hosted.journal.all())
                for tree in (
                    record.spec.worktrees if record.spec and record.unpacked and record.id != hosted.id else []
                )
                if tree.source == hint.source and (dirs.worktrees(record.id) / tree.place).exists()
            ]
            seed, have[hint.place] = local_clones.find(hint, earlier)
            init_repo(hosted.root, hint.place, hint.object_format, seed)
    return messages.Admitted(
        str(hosted.root), have, held(hosted, None), machine.free_bytes(), str(hosted.overlay.folder)
    )


def _folder(hosted: HostedHandoff, older: bool) -> ShipmentFolder:
    return ShipmentFolder(hosted.folder / "older") if older else _unpacker(hosted).shipments


def held(hosted: HostedHandoff, request: messages.Held | None) -> dict[str, int]:
    return _folder(hosted, bool(request and request.older)).sizes()


def put(hosted: HostedHandoff, request: messages.Put, chunk: bytes) -> None:
    _folder(hosted, request.older).put(request.name, request.offset, chunk)


def unpack(hosted: HostedHandoff, request: messages.Unpack) -> str:
    spec, unpacker = hosted.spec(), _unpacker(hosted)
    with hosted.lock("files"):
        hosted.journal.begin_writing(hosted.id, request.shipment)
        unpacker.unpack(request.shipment)
        # The session may have worked in a folder that git does not see.
        Writer(hosted.root).folder(spec.cwd_place)
        if request.profile:
            require_clock(request.profile.newest)
            _import_history(hosted, request)
            for folder in {
                folder.stat().st_dev: folder for folder in (hosted.root, hosted.folder, Path.home())
            }.values():
                files.flush(folder)
        hosted.journal.finish_writing(hosted.id, request.shipment, final=request.profile is not None)
        if request.profile is None:
            hosted.agent.transfer.warm_up(hosted.cwd)
            # So that the flush after the fence has little left to write.
            threading.Thread(target=files.flush, args=(hosted.root,), daemon=True).start()
    if request.profile and not hosted.record().outlived_login:
        _await_pane(hosted, outlived=True)
    return os.fspath(hosted.agent.history.outputs(spec.session) or "")


def _import_history(hosted: HostedHandoff, request: messages.Unpack) -> None:
    session = hosted.spec().session
    with hosted.journal.edit(hosted.id) as record:
        assert record.spec and request.profile
        record.imported, record.spec.profile = True, request.profile
    hosted.sync_fence()
    _unpacker(hosted).history(request.shipment, hosted.folder / "history")
    hosted.agent.transfer.warm_up()
    hosted.agent.transfer.receive(hosted.folder / "history", session, hosted.cwd)
    with hosted.journal.edit(hosted.id) as record:
        record.marks["arrived"] = hosted.agent.history.mark(session)


def renew(hosted: HostedHandoff, request: messages.Renew) -> bool:
    record = hosted.journal.renew(request.spec)
    for path in (path for path in _folder(hosted, False).folder.glob("0.*") if path.name not in request.ahead):
        path.unlink(missing_ok=True)
    if record.unpacked:
        # What it starts ends with this login.
        hosted.agent.transfer.warm_up(hosted.cwd)
    # This login stays open, so a pane that it made could prove nothing. The laptop has another one move the pane.
    is_in_place = hosted.spec().group == request.spec.group
    return is_in_place and record.ready and record.outlived_login and hosted.launcher_runs()


def deepen(hosted: HostedHandoff, _: messages.Deepen) -> bool:
    with hosted.lock("files"):
        hosted.require_running_here()
        sent, older = hosted.sent(), _folder(hosted, True)
        if not (hosted.folder / "deepened").exists():
            if not older.is_whole(1):
                return False
            for name, place in older.shipment(1).packs.items():
                if (cut := sent.cut(place)) and (hosted.root / place / ".git").exists():
                    shallow.deepen(Repo(hosted.root / place), cut, older.path(name))
            files.write(hosted.folder / "deepened", "")
            hosted.note("The older commits have arrived.")
        shutil.rmtree(older.folder)
    return True


def ready(hosted: HostedHandoff, request: messages.Ready) -> Readback:
    # The laptop was upgraded in the middle of this handoff.
    replaced = panes.replace_outdated_launcher(hosted)
    with hosted.journal.edit(hosted.id) as record:
        record.readbacks_asked += 1
    # An idle session loses nothing by a fence, so the last look at a proven machine's pane can go on beside it.
    # A pane that this login has made is proved later, by ending the login.
    _await_pane(hosted, outlived=not replaced and (request.busy or not logout_probe.is_proved()))
    return hosted.record().readback


def _await_pane(hosted: HostedHandoff, outlived: bool) -> None:
    """Until its agent is ready and, if asked for, it has outlived the login that made it."""
    while True:
        running, record = hosted.launcher_runs(), hosted.record()
        if record.stage is Stage.CLOSED:
            raise Failure.of(record.error or CLOSED_THERE)
        if not running:
            # It was there when the other connection ended, and this one has not been cut since.
            raise Failure.of(login.ended_at_logout())
        answered = record.readback.number == record.readbacks_asked
        if record.ready and answered and (record.outlived_login or not outlived):
            return
        hosted.journal.wait(0.25)
