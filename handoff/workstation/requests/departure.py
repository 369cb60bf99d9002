"""Requests of `handoff back`: stopping the session, packing its work, and letting it go on if `back` fails."""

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
from handoff.core.phases import Stage
from handoff.core.session import Activity, SessionState
from handoff.core.workstation_record import Stopped
from handoff.git.run import is_checkout
from handoff.shipment.folder import NEW_MEMORY, Shipment, ShipmentFolder
from handoff.shipment.packer import Checkouts, Packer
from handoff.store.fences import Fence, FenceKind
from handoff.store.workstation_journal import record_lost
from handoff.system import dirs, files
from handoff.transfer.source import Source, wait_until_stopped
from handoff.workstation.pane import outbox
from handoff.workstation.requests import closing, leftovers, power, salvage
from handoff.workstation.requests.panes import ensure_launcher
from handoff.workstation.session import orphans, termination, work_diff
from handoff.workstation.session.hosted import GOING_BACK, HostedHandoff

# After this long, `pause` says what it is still waiting for.
_REPLY_SECONDS = 0.5


def pause(hosted: HostedHandoff, request: messages.Pause) -> SessionState | None:
    """Fence the sessions. Return what one is still doing after a moment, or None once all have stopped."""
    hosted.journal.require_claim(hosted.id, request.claim)
    power.hold_for_this_login(hosted)
    stage = hosted.record().stage
    if stage is Stage.CLOSED:
        closing.close(hosted)
        return None
    current = hosted.current()
    doing = hosted.state()
    hosted.journal.pause(hosted.id, request.attempt)
    source = Source(hosted.agent, closing.record_sessions(hosted, current))
    if stage is Stage.ACCEPTED:
        question = doing.detail if doing.activity is Activity.WAITING_INPUT else ""
        hosted.journal.record_stopped(hosted.id, _what_is_stopped(doing), question)
    source.fence(Fence(FenceKind.COPY, hosted.id, GOING_BACK), request.interrupt, since=time.time())
    # A resume may have overtaken this request.
    if hosted.record().stage is not Stage.PAUSED:
        hosted.sync_fence()
    state = wait_until_stopped(
        lambda waited: source.stop(request.interrupt, request.waited + waited, ending=True), seconds=_REPLY_SECONDS
    )
    return replace(state, pid=None) if state else None


def _what_is_stopped(doing: SessionState) -> Stopped:
    if not doing.live:
        return Stopped.NOTHING
    return Stopped.AGENT if doing.activity is Activity.IDLE else Stopped.TURN


def resume(hosted: HostedHandoff, request: messages.Resume) -> None:
    """Let the session go on after `back` has failed. A turn that was stopped goes on in an agent that starts afresh."""
    hosted.journal.require_claim(hosted.id, request.claim)
    with hosted.lock("files"):
        record = hosted.record()
        if record.stage is Stage.PAUSED and request.attempt >= record.back.paused:
            if record.back.stopped is Stopped.TURN:
                # Only an agent that is starting can be given a prompt in every case.
                termination.end_everything(hosted, hosted.sessions())
            # The launcher outlives its agent by a moment.
            while hosted.launcher_runs() and not hosted.agent_runs() and not hosted.state().live:
                time.sleep(0.05)
        hosted.journal.resume(hosted.id, request.attempt)
    if record.spec:
        hosted.sync_fence()
    record = hosted.record()
    if record.back.stopped is not Stopped.NOTHING and record.stage is Stage.ACCEPTED and not hosted.state().live:
        ensure_launcher(hosted)


def checkouts(hosted: HostedHandoff, have: dict[str, list[str]] | None = None) -> Checkouts:
    """Return what has become of the checkouts that arrived. `have` is the commits whose history the laptop has."""
    found = Checkouts.arrived(hosted.root, [tree.place for tree in hosted.spec().worktrees], hosted.sent())
    found.whole = have
    found.arrival_time = hosted.arrival_time()
    return found


def gather(hosted: HostedHandoff, request: messages.Gather) -> messages.Gathered:
    """Pack the stopped session's work. The reply is kept, so a repeated request describes the same shipment."""
    power.hold_for_this_login(hosted)
    with hosted.lock("files"):
        hosted.journal.require_claim(hosted.id, request.claim)
        _require_stopped_work(hosted, request.attempt)
        name = messages.back_folder(request.attempt)
        answer = hosted.folder / name / "answer.json"
        if not answer.exists():
            for attempt in range(request.attempt + 1):
                shutil.rmtree(hosted.folder / messages.back_folder(attempt), ignore_errors=True)
            gathered = _pack(hosted, hosted.shipments(name), request.have)
            files.write(answer, json.dumps({"version": 1, **codec.dump(gathered)}))
        return codec.load(messages.Gathered, json.loads(answer.read_bytes()))


def _require_stopped_work(hosted: HostedHandoff, attempt: int) -> None:
    record = hosted.record()
    if orphans.is_orphan(hosted):
        raise Failure.of(record_lost(hosted.id))
    if not hosted.has_work():
        message = "The workstation has no work of this handoff."
        raise Failure("nothing_to_bring", message, "Go on with the session here.")
    is_paused = record.stage is Stage.PAUSED and record.back.paused == attempt
    if record.stage is not Stage.CLOSED and not is_paused:
        raise Failure("out_of_turn", "The session is not stopped on the workstation.", "Run `handoff back` again.")


def _pack(hosted: HostedHandoff, shipments: ShipmentFolder, have: dict[str, list[str]]) -> messages.Gathered:
    record = hosted.record()
    session = hosted.spec().session
    companions = record.history.companions
    outputs = _outputs_folder(hosted)
    summary = work_diff.summary(hosted)
    unsent = _unsent_prompts(hosted)
    mark = hosted.agent.history.mark(session)
    history = _export(hosted, [session, *companions])
    if not record.history.moved_out:
        # A server that the session left running would go on writing as its files are read.
        termination.end_everything(hosted, [session, *companions])
    packed, shipment = _pack_checkouts(hosted, shipments, have, history)
    if shipment.files_only:
        # git could not count the changes before.
        summary = replace(work_diff.summary(hosted), said=summary.said)
    staying = leftovers.in_folder(hosted, packed.last, shipment) + hosted.overlay.work()
    if not record.history.moved_out:
        staying += leftovers.in_history(hosted, [repo.root for repo in packed.repos.values()])
    names, packing = leftovers.write_listing(hosted, staying)
    hosted.journal.record_gathered(hosted.id, mark, companions)
    return messages.Gathered(
        files=shipments.sealed_sizes(),
        outputs=outputs,
        companions=companions,
        current=record.history.current or session,
        question=record.back.question,
        leftovers=names,
        packing=packing,
        paths={place: str(repo.root) for place, repo in packed.repos.items()},
        summary=summary,
        unsent=unsent,
        given=hosted.shipments().given.listings(),
    )


def _outputs_folder(hosted: HostedHandoff) -> str:
    """Return the folder of stored tool output. It is remembered, since a history that is moved out does not say."""
    remembered = hosted.folder / "outputs"
    if outputs := hosted.agent.history.outputs(hosted.spec().session):
        files.write(remembered, os.fspath(outputs))
    return remembered.read_text() if remembered.exists() else ""


def _export(hosted: HostedHandoff, sessions: list[str]) -> Path:
    """Export the histories and the agent's new notes into one folder, and return that."""
    folder = hosted.folder / "export"
    moved_out = {session: path for session in sessions if (path := hosted.moved_out_history(session)).exists()}
    Source(hosted.agent, sessions).export(folder, moved_out)
    for name, path in hosted.overlay.new_memory().items():
        shutil.copyfile(path, dirs.private((folder / NEW_MEMORY / name).parent) / path.name)
    return folder


def _packer(hosted: HostedHandoff, shipments: ShipmentFolder, have: dict[str, list[str]]) -> Packer:
    """Return a packer that leaves out the bytes which the laptop itself has sent."""
    return Packer(shipments, checkouts(hosted, have), known=hosted.shipments().contents())


def _pack_checkouts(
    hosted: HostedHandoff, shipments: ShipmentFolder, have: dict[str, list[str]], history: Path
) -> tuple[Checkouts, Shipment]:
    """Pack the checkouts and the history. Of a checkout that git cannot read, the files are packed alone."""

    def pack() -> tuple[Checkouts, Shipment]:
        packer = _packer(hosted, shipments, have)
        return packer.checkouts, packer.pack(have, history)

    salvage.replace_git_folders(hosted, is_checkout)
    try:
        return pack()
    except Failure as failure:
        # The full check reads every commit, so it waits until git has failed.
        if failure.notice.code != "git_failed" or not salvage.replace_git_folders(hosted, salvage.can_be_read):
            raise
    return pack()


def _unsent_prompts(hosted: HostedHandoff) -> list[str]:
    """List the prompts of the outbox that never reached the history."""
    users = [prompt for prompt in hosted.record().night.outbox if not prompt.is_own]
    left = [prompt for prompt in users if prompt.delivery is not Delivery.ARRIVED]
    return [
        prompt.text for prompt in left if prompt.delivery is Delivery.QUEUED or not outbox.has_arrived(hosted, prompt)
    ]


def preview(hosted: HostedHandoff, request: messages.Preview) -> messages.Previewed:
    """Pack the checkouts as they are now for a dry run, while the session goes on."""
    hosted.require_running_here()
    with hosted.lock("files"):
        for earlier in hosted.folder.glob("preview-*"):
            shutil.rmtree(earlier)
        name = f"preview-{time.time_ns()}"
        shipments = hosted.shipments(name)
        # Given a history, even an empty one, no file is left for later.
        _packer(hosted, shipments, request.have).pack(request.have, dirs.private(shipments.folder / "history"))
    given = hosted.shipments().given.listings()
    return messages.Previewed(name, shipments.sealed_sizes(), work_diff.summary(hosted), given)
