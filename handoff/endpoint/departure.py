"""Requests of `handoff back`: packing the work, and handing it over."""

from __future__ import annotations

import os
import shutil
import time
from pathlib import Path

from handoff.cargo.crate import Crate
from handoff.cargo.packer import Checkouts, Packer
from handoff.core import messages
from handoff.core.errors import Failure
from handoff.core.states import Stage
from handoff.endpoint.stay import Stay
from handoff.git.checkout import restore
from handoff.git.run import present
from handoff.git.snapshot import Repo
from handoff.link.wire import CHUNK
from handoff.system import dirs, files


def checkouts(stay: Stay) -> Checkouts:
    """The worktrees, with an eye on every file that arrived, whatever the ignore rules have become."""
    sent = Crate(stay.folder / "out").shipment(stay.guest().unpacked)
    found = Checkouts({tree.place: stay.root / tree.place for tree in stay.visit().worktrees})
    for place, short in sent.repos.items():
        if (stay.root / place / ".git").exists():
            repo = found.repos[place] = Repo(stay.root / place)
            head = short["head"] if short["head"] and present(repo.root, [short["head"]]) else None
            found.also[place] = list(restore(short, repo.tree(head)).files)
    return found


def gather(stay: Stay, request: messages.Gather) -> messages.Gathered:
    with stay.lock("files"):
        guest = stay.guest()
        if "arrived" not in guest.marks or not stay.root.exists():
            raise Failure(
                "nothing_to_bring", "The workstation has no work of this handoff.", "Go on with the session here."
            )
        if guest.stage is not Stage.CLOSED and (guest.stage, guest.paused) != (Stage.PAUSED, request.attempt):
            raise Failure("out_of_turn", "The session is not stopped on the workstation.", "Run `handoff back` again.")
        session, crate = stay.visit().session, Crate(stay.folder / f"back-{request.attempt}")
        if not crate.numbers():
            for earlier in range(request.attempt):
                shutil.rmtree(stay.folder / f"back-{earlier}", ignore_errors=True)
            # Remembered, because a shelved history no longer says where it was.
            if outputs := stay.agent.outputs(session):
                files.write(stay.folder / "outputs", os.fspath(outputs))
            mark, history = stay.agent.mark(session), _export(stay, session)
            Packer(crate, checkouts(stay), known=Crate(stay.folder / "out").contents()).pack(request.have, history)
            with stay.ledger.edit(stay.id) as guest:
                guest.marks["gathered"] = mark
                guest.outgrown = [name for name in guest.outgrown if name != "gathered"]
    remembered = stay.folder / "outputs"
    outputs_were = remembered.read_text() if remembered.exists() else ""
    return messages.Gathered(crate.sealed_sizes(), outputs_were, guest.companions, time.time())


def _export(stay: Stay, session: str) -> Path:
    if (stay.folder / "shelf").exists():
        return stay.folder / "shelf"
    shutil.rmtree(stay.folder / "export", ignore_errors=True)
    stay.agent.export(session, dirs.private(stay.folder / "export"))
    return stay.folder / "export"


def get(stay: Stay, request: messages.Get) -> bytes:
    crate = Crate(stay.folder / f"back-{request.attempt}")
    return b"".join(crate.chunks(request.name, request.offset, request.offset + CHUNK))
