"""Requests of `handoff back`: packing the work, and handing it over."""

from __future__ import annotations

import json
import os
import shutil
from pathlib import Path

from handoff.cargo.crate import COMPANIONS, Crate
from handoff.cargo.packer import Checkouts, Packer
from handoff.core import codec, messages
from handoff.core.errors import Failure
from handoff.core.states import Stage
from handoff.endpoint import ending, leftovers
from handoff.endpoint.stay import Stay
from handoff.git import objects
from handoff.link.wire import CHUNK
from handoff.system import dirs, files


def checkouts(stay: Stay) -> Checkouts:
    sent = Crate(stay.folder / "out").shipment(stay.guest().unpacked)
    return Checkouts.arrived(stay.root, [tree.place for tree in stay.visit().worktrees], sent)


def gather(stay: Stay, request: messages.Gather) -> messages.Gathered:
    with stay.lock("files"):
        stay.ledger.require_claim(stay.id, request.claim)
        guest = stay.guest()
        if "arrived" not in guest.marks or not stay.root.exists():
            raise Failure(
                "nothing_to_bring", "The workstation has no work of this handoff.", "Go on with the session here."
            )
        if guest.stage is not Stage.CLOSED and (guest.stage, guest.paused) != (Stage.PAUSED, request.attempt):
            raise Failure("out_of_turn", "The session is not stopped on the workstation.", "Run `handoff back` again.")
        crate = Crate(stay.folder / f"back-{request.attempt}")
        answer = crate.folder / "answer.json"
        if not answer.exists():
            for earlier in range(request.attempt + 1):
                shutil.rmtree(stay.folder / f"back-{earlier}", ignore_errors=True)
            gathered = _pack(stay, Crate(crate.folder), request.have)
            files.write(answer, json.dumps({"version": 1, **codec.dump(gathered)}))
        return codec.load(messages.Gathered, json.loads(answer.read_bytes()))


def _pack(stay: Stay, crate: Crate, have: dict[str, list[str]]) -> messages.Gathered:
    guest, remembered, listing = stay.guest(), stay.folder / "outputs", stay.folder / "leftovers"
    session, *companions = sessions = [stay.visit().session, *guest.companions]
    # Remembered, because a shelved history no longer says where it was.
    if outputs := stay.agent.outputs(session):
        files.write(remembered, os.fspath(outputs))
    mark, history = stay.agent.mark(session), _export(stay, sessions)
    if not guest.shelved:
        # A server that the session left running would go on writing as its files are read.
        ending.end_everything(stay, sessions)
    found = checkouts(stay)
    shipment = Packer(crate, found, known=Crate(stay.folder / "out").contents()).pack(have, history)
    staying = leftovers.in_folder(stay.root, found.last, shipment)
    staying += [] if guest.shelved else leftovers.elsewhere(stay, [repo.root for repo in found.repos.values()])
    # For tar, which starts in the handoff's folder. It takes the first slash off a full path.
    names = [f"./{path.relative_to(stay.root)}" if path.is_relative_to(stay.root) else str(path) for path in staying]
    files.write(listing, "".join(f"{name}\0" for name in names))
    with stay.ledger.edit(stay.id) as guest:
        guest.marks["gathered"], guest.gathered = mark, companions
        guest.outgrown = [name for name in guest.outgrown if name != "gathered"]
    return messages.Gathered(
        crate.sealed_sizes(),
        remembered.read_text() if remembered.exists() else "",
        companions,
        guest.current or session,
        guest.question,
        [name.removeprefix("./") for name in names],
        ["tar", "-cf", "-", "-C", str(stay.root), "--null", "-T", str(listing)],
        {place: str(repo.root) for place, repo in found.repos.items()},
    )


def _export(stay: Stay, sessions: list[str]) -> Path:
    shutil.rmtree(top := stay.folder / "export", ignore_errors=True)
    for session in sessions:
        folder = top if session == sessions[0] else top / COMPANIONS / session
        if stay.shelf(session).exists():
            shutil.copytree(stay.shelf(session), folder, copy_function=objects.link_or_copy)
        else:
            stay.agent.export(session, dirs.private(folder))
    return top


def get(stay: Stay, request: messages.Get) -> bytes:
    crate = Crate(stay.folder / (f"back-{request.attempt}" if request.attempt else "out"))
    return b"".join(crate.chunks(request.name, request.offset, request.offset + CHUNK))
