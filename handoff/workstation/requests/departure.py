"""Requests of `handoff back`: packing the work, and handing it over."""

from __future__ import annotations

import json
import os
import shutil
import time
from dataclasses import replace
from pathlib import Path

from handoff.core import codec, messages
from handoff.core.conversation import Delivery
from handoff.core.errors import Failure
from handoff.core.states import Stage
from handoff.git import objects
from handoff.git.run import is_checkout
from handoff.link.wire import CHUNK
from handoff.shipment.folder import COMPANIONS, NEW_MEMORY, Shipment, ShipmentFolder
from handoff.shipment.packer import Checkouts, Packer
from handoff.store.workstation_journal import record_lost
from handoff.system import dirs, files
from handoff.workstation.pane import outbox
from handoff.workstation.requests import leftovers, salvage
from handoff.workstation.session import orphans, termination, work_diff
from handoff.workstation.session.hosted import HostedHandoff


def checkouts(hosted: HostedHandoff, have: dict[str, list[str]] | None = None) -> Checkouts:
    found = Checkouts.arrived(hosted.root, [tree.place for tree in hosted.spec().worktrees], hosted.sent())
    found.whole = have or {}
    found.arrival_time = hosted.arrival_time()
    return found


def gather(hosted: HostedHandoff, request: messages.Gather) -> messages.Gathered:
    with hosted.lock("files"):
        hosted.journal.require_claim(hosted.id, request.claim)
        record = hosted.record()
        if orphans.is_orphan(hosted):
            raise Failure.of(record_lost(hosted.id))
        if "arrived" not in record.marks or not hosted.root.exists():
            raise Failure(
                "nothing_to_bring", "The workstation has no work of this handoff.", "Go on with the session here."
            )
        if record.stage is not Stage.CLOSED and (record.stage, record.paused) != (Stage.PAUSED, request.attempt):
            raise Failure("out_of_turn", "The session is not stopped on the workstation.", "Run `handoff back` again.")
        shipments = shipments_of(hosted, request.attempt)
        answer = shipments.folder / "answer.json"
        if not answer.exists():
            for earlier in range(request.attempt + 1):
                shutil.rmtree(hosted.folder / f"back-{earlier}", ignore_errors=True)
            gathered = _pack(hosted, ShipmentFolder(shipments.folder), request.have)
            files.write(answer, json.dumps({"version": 1, **codec.dump(gathered)}))
        return codec.load(messages.Gathered, json.loads(answer.read_bytes()))


def _pack(hosted: HostedHandoff, shipments: ShipmentFolder, have: dict[str, list[str]]) -> messages.Gathered:
    record, remembered, listing = hosted.record(), hosted.folder / "outputs", hosted.folder / "leftovers"
    session, *companions = sessions = [hosted.spec().session, *record.companions]
    # Remembered, because a shelved history no longer says where it was.
    if outputs := hosted.agent.history.outputs(session):
        files.write(remembered, os.fspath(outputs))
    summary, unsent = work_diff.summary(hosted), _unsent(hosted)
    mark, history = hosted.agent.history.mark(session), _export(hosted, sessions)
    if not record.shelved:
        # A server that the session left running would go on writing as its files are read.
        termination.end_everything(hosted, sessions)
    found, shipment = _pack_checkouts(hosted, shipments, have, history)
    if shipment.files_only:
        # git could not count the changes before.
        summary = replace(work_diff.summary(hosted), said=summary.said)
    staying = leftovers.in_folder(hosted, found.last, shipment) + hosted.overlay.work()
    if not record.shelved:
        staying += leftovers.in_history(hosted, [repo.root for repo in found.repos.values()])
    # For tar, which starts in the handoff's folder. It takes the first slash off a full path.
    names = [
        f"./{path.relative_to(hosted.root)}" if path.is_relative_to(hosted.root) else str(path) for path in staying
    ]
    files.write(listing, "".join(f"{name}\0" for name in names))
    with hosted.journal.edit(hosted.id) as record:
        record.marks["gathered"], record.gathered = mark, companions
        record.outgrown = [name for name in record.outgrown if name != "gathered"]
    return messages.Gathered(
        shipments.sealed_sizes(),
        remembered.read_text() if remembered.exists() else "",
        companions,
        record.current or session,
        record.question,
        [name.removeprefix("./") for name in names],
        ["tar", "-cf", "-", "-C", str(hosted.root), "--null", "-T", str(listing)],
        {place: str(repo.root) for place, repo in found.repos.items()},
        summary,
        unsent,
    )


def _pack_checkouts(
    hosted: HostedHandoff, shipments: ShipmentFolder, have: dict[str, list[str]], history: Path
) -> tuple[Checkouts, Shipment]:
    """Pack the checkouts and the history. Of a checkout that git cannot read, the files are packed alone."""

    def pack() -> tuple[Checkouts, Shipment]:
        found = checkouts(hosted, have)
        return found, Packer(shipments, found, known=shipments_of(hosted, 0).contents()).pack(have, history)

    salvage.replace_git_folders(hosted, is_checkout)
    try:
        return pack()
    except Failure as failure:
        # The full check reads every commit, so it waits until git has failed.
        if failure.notice.code != "git_failed" or not salvage.replace_git_folders(hosted, salvage.can_be_read):
            raise
    return pack()


def _unsent(hosted: HostedHandoff) -> list[str]:
    left = [prompt for prompt in hosted.record().outbox if prompt.delivery is not Delivery.ARRIVED]
    return [
        prompt.text for prompt in left if prompt.delivery is Delivery.QUEUED or not outbox.has_arrived(hosted, prompt)
    ]


def preview(hosted: HostedHandoff, request: messages.Preview) -> messages.Previewed:
    hosted.require_running_here()
    with hosted.lock("files"):
        for earlier in hosted.folder.glob("preview-*"):
            shutil.rmtree(earlier)
        shipments = shipments_of(hosted, attempt := -time.time_ns())
        packer = Packer(shipments, checkouts(hosted, request.have), known=shipments_of(hosted, 0).contents())
        # Given a history, even an empty one, no file is left for later.
        packer.pack(request.have, dirs.private(shipments.folder / "history"))
    return messages.Previewed(attempt, shipments.sealed_sizes(), work_diff.summary(hosted))


def shipments_of(hosted: HostedHandoff, attempt: int) -> ShipmentFolder:
    return ShipmentFolder(
        hosted.folder / (f"back-{attempt}" if attempt > 0 else f"preview{attempt}" if attempt else "out")
    )


def _export(hosted: HostedHandoff, sessions: list[str]) -> Path:
    shutil.rmtree(top := hosted.folder / "export", ignore_errors=True)
    for session in sessions:
        folder = top if session == sessions[0] else top / COMPANIONS / session
        if hosted.shelf(session).exists():
            shutil.copytree(hosted.shelf(session), folder, copy_function=objects.link_or_copy)
        else:
            hosted.agent.transfer.export(session, dirs.private(folder))
    for name, path in hosted.overlay.new_memory().items():
        shutil.copyfile(path, dirs.private((top / NEW_MEMORY / name).parent) / path.name)
    return top


def get(hosted: HostedHandoff, request: messages.Get) -> bytes:
    shipments = shipments_of(hosted, request.attempt)
    return b"".join(shipments.chunks(request.name, request.offset, request.offset + CHUNK))
