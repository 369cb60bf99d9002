"""Requests of `handoff pull`: fencing one of the workstation's own sessions, packing it, and giving it up or not.

The session's process, history and checkouts are the user's, and are left as they are.
"""

from __future__ import annotations

import json
import os
import shutil
from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path

from handoff.adapters import registry
from handoff.adapters.base.agent import Agent
from handoff.core import codec, messages
from handoff.core.errors import Failure
from handoff.core.phases import PullAct, PullStage
from handoff.core.pull import PullRecord
from handoff.core.records import DEFAULT_PROMPT, Summary
from handoff.core.session import Activity, SessionState
from handoff.core.states import IllegalMove
from handoff.shipment.folder import ShipmentFolder
from handoff.shipment.own_checkouts import OwnCheckouts
from handoff.shipment.packer import Packer
from handoff.store import board, fences
from handoff.store.fences import Fence, FenceKind
from handoff.store.pull_journal import PullJournal
from handoff.system import dirs, files
from handoff.transfer import turns
from handoff.transfer.source import Source, wait_until_stopped
from handoff.workstation.requests import own_sessions
from handoff.workstation.session.hosted import HostedHandoff

# After this long, `fence` says what it is still waiting for.
_REPLY_SECONDS = 0.5
_FENCE_OPENING = "This session is moving to"
_GO_ON = (
    "The move to the laptop did not happen, and this session is still here. A tool call that was refused or cut short "
    f"just now may not have run. This message approves nothing. {DEFAULT_PROMPT}"
)


def _agent(record: PullRecord) -> Agent:
    return registry.agent(record.agent, record.environment)


def _fence_lock() -> AbstractContextManager[int]:
    """Return the lock under which a record and its fence change together, so that a late request fences nothing."""
    return files.locked(dirs.state() / "fence.lock")


def _files_lock() -> AbstractContextManager[int]:
    """Return the lock on the shipments. An endpoint whose link died may still be at work beside a new one."""
    return files.locked(dirs.state() / "pulls.lock")


def fence(_: HostedHandoff, request: messages.FenceOwn) -> SessionState | None:
    """Fence the session and its forks. Return what one is still doing after a moment, or None once all have stopped."""
    journal = PullJournal.open()
    session = request.session
    with _fence_lock():
        standing = fences.read(session.agent, session.id)
        if standing and standing.handoff != request.id:
            raise Failure("session_away", "That session is fenced on the workstation.", standing.message)
        record = journal.fence(request.id, session, request.laptop)
        agent = _agent(record)
        _record_interrupted(journal, request, agent.sessions.state(session.id))
        message = f"{_FENCE_OPENING} {record.laptop}. `handoff cancel {record.id}` keeps it here."
        source = Source(agent, [session.id])
        source.fence(Fence(FenceKind.AWAY, record.id, message), request.interrupt, since=record.since)
        forks = source.fence_forks(since=record.since)

    def stop(waited: float) -> SessionState | None:
        state = Source(agent, [session.id, *forks]).stop(request.interrupt, request.waited + waited)
        # An adapter also reports an idle session as active, while it waits for its history to settle.
        if state and state.activity is not Activity.ACTIVE:
            _record_interrupted(journal, request, state)
        return state

    state = wait_until_stopped(stop, seconds=_REPLY_SECONDS)
    return replace(state, pid=None) if state else None


def _record_interrupted(journal: PullJournal, request: messages.FenceOwn, state: SessionState) -> None:
    """Record the turn, tool or question that the fence meets."""
    record = journal.get(request.id)
    mark = record.turn_mark
    if state.busy and mark is None:
        mark = _agent(record).history.mark(record.session)
    is_cut = record.tool_interrupted or (state.activity is Activity.RUNNING_TOOL and request.interrupt)
    asked = (state.detail or "a permission") if state.activity is Activity.WAITING_INPUT else ""
    journal.record_stopped_turn(record.id, mark, is_cut, record.question or asked)


def pack(_: HostedHandoff, request: messages.PackOwn) -> messages.PackedOwn:
    """Pack the stopped session. The reply is kept, so a repeated request describes the same shipment."""
    with _files_lock():
        record = PullJournal.open().get(request.id)
        _require_fenced(record)
        folder = dirs.pulled(record.id)
        answer = folder / "answer.json"
        if not answer.exists():
            shutil.rmtree(folder, ignore_errors=True)
            packed = _pack(record, request, ShipmentFolder(folder))
            files.write(answer, json.dumps({"version": 1, **codec.dump(packed)}))
        return codec.load(messages.PackedOwn, json.loads(answer.read_bytes()))


def _require_fenced(record: PullRecord) -> None:
    standing = fences.read(record.agent, record.session) if record.stage is PullStage.FENCED else None
    if standing is None or standing.handoff != record.id:
        raise Failure("out_of_turn", "The session has been freed on the workstation.", "Run `handoff pull` again.")


def _pack(record: PullRecord, request: messages.PackOwn, shipments: ShipmentFolder) -> messages.PackedOwn:
    agent = _agent(record)
    session = agent.sessions.find(record.session)
    if session is None:
        message = f"{agent.label} on the workstation no longer has the session."
        raise Failure("unknown_session", message, "`handoff sessions --on` lists those that it has.")
    placed = own_sessions.layout_of(agent, replace(session, cwd=os.path.realpath(session.cwd)))
    history = shipments.folder / "history"
    Source(agent, [session.id]).export(history)
    roots = {tree.place: Path(tree.source) for tree in placed.worktrees}
    checkouts = OwnCheckouts(roots, request.have, request.umask)
    Packer(shipments, checkouts).pack(request.have, history)
    gathered = messages.Gathered(
        files=shipments.sealed_sizes(),
        outputs=os.fspath(agent.history.outputs(session.id) or ""),
        companions=[],
        current=session.id,
        question=record.question,
        leftovers=[],
        packing=[],
        paths={place: str(repo.root) for place, repo in checkouts.repos.items()},
        summary=Summary(said=agent.history.answer(session.id, 0).said[:4000]),
    )
    jobs = [" ".join(job.argv) for job in agent.sessions.jobs(session.id)] + agent.sessions.left_behind(session.id)
    modified, encrypted = checkouts.edited()
    return messages.PackedOwn(gathered, modified, jobs, list(map(dirs.short, encrypted)))


def release(_: HostedHandoff, request: messages.Release) -> None:
    """Give the session up: its history stays here, fenced for good."""
    journal = PullJournal.open()
    with _fence_lock():
        if (record := journal.get(request.id)).stage is not PullStage.RELEASED:
            _require_fenced(record)
        record = journal.move(request.id, PullAct.RELEASE)
        message = f"This session has moved to {record.laptop}, and goes on there."
        fences.put(record.agent, record.session, Fence(FenceKind.SUPERSEDED, message=message))
        board.lift_copies(record.agent, record.id)
    _discard_shipment(record.id)


def keep(_: HostedHandoff, request: messages.Keep) -> bool:
    """Call the pull off for the laptop, which will never run its copy. Return whether a turn stays stopped."""
    return _free(request.id, PullAct.KEEP)


def cancel(id: str, force: bool) -> None:
    """Call the pull off for a user on this machine. Once the laptop may run the session, that takes `force`."""
    journal = PullJournal.open()
    if journal.get(id).stage is PullStage.RELEASED:
        # The laptop has long since gone on with that turn.
        journal.record_stopped_turn(id, None, False, "")
    try:
        _free(id, PullAct.KEEP if force else PullAct.CANCEL)
    except IllegalMove:
        laptop = journal.get(id).laptop
        hint = f"Go on with it there. `handoff cancel {id} --force` frees the copy here, so that both can run."
        raise Failure("too_late", f"The session has moved to {laptop}.", hint) from None


def _free(id: str, act: PullAct) -> bool:
    """Write the tombstone, lift the fence, and continue a turn that it has ended. Return True if that fails."""
    journal = PullJournal.open()
    with _fence_lock():
        if (record := journal.get(id)).stage is PullStage.RELEASED and act is PullAct.KEEP:
            # That fence names no pull. It goes first, since a tombstone could not tell it from a later pull's.
            board.lift(record.agent, record.session, board.SUPERSEDED)
        record = journal.move(id, act)
        if record.session:
            board.lift(record.agent, record.session, record.id)
        # Forgotten before the prompt is given, so that a repeated request does not give it again.
        journal.record_stopped_turn(record.id, None, False, "")
    _discard_shipment(id)
    if record.turn_mark is None:
        return False
    agent = _agent(record)
    was_stopped = turns.was_stopped(agent, record.session, record.turn_mark, record.tool_interrupted, _FENCE_OPENING)
    return was_stopped and not turns.give_prompt(agent, record.session, _GO_ON)


def _discard_shipment(id: str) -> None:
    with _files_lock():
        shutil.rmtree(dirs.pulled(id), ignore_errors=True)
