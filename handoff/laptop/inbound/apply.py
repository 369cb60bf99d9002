"""The last step home: write the verified work into the user's checkouts, restore the history, and lift the fence."""

from __future__ import annotations

import os
import shutil
from contextlib import AbstractContextManager
from pathlib import Path

from handoff.core.laptop_record import Handoff, ReturnResult
from handoff.laptop.handoffs import shipments
from handoff.laptop.handoffs.step_context import StepContext
from handoff.laptop.inbound import conflicts, fetch, history, returned_copy, work_so_far
from handoff.shipment.apply import Applier, Outcome
from handoff.shipment.unpacker import Unpacker
from handoff.store import board, fences
from handoff.store.fences import Fence, FenceKind
from handoff.system import dirs, files


def apply(context: StepContext, handoff: Handoff) -> None:
    """Bring the session home. Each part is recorded once it is done, so a later worker does only the rest."""
    agent = context.agent
    session = handoff.spec.session
    context.reporter.step("applying the work here")
    with checkouts_lock():
        result = handoff.back.result or _land(context, handoff)
    if not result.resume:
        context.reporter.step("restoring the history")
        history.restore(agent, handoff, result)
        context.journal.record_result(handoff.id, result)
    if not result.forked:
        board.lift(agent.name, session, handoff.id)
    elif handoff.fences_here:
        history.supersede(handoff, result)
        board.lift_copies(agent.name, handoff.id)
        agent.transfer.retire(session, result.session)


def checkouts_lock() -> AbstractContextManager[int]:
    """Return the lock on writing to the user's checkouts. Two sessions may be coming back to one."""
    return files.locked(dirs.state() / "landing.lock")


def applier(handoff: Handoff, work: Unpacker) -> Applier:
    """Return what combines this work with the user's checkouts."""
    sent = shipments.last_sent(handoff)
    return Applier(handoff.id, work, sent, shipments.homes(handoff), dirs.kept(handoff.id), handoff.created)


def reason_to_keep_apart(handoff: Handoff) -> str:
    """Return why the work cannot land in the checkouts whatever is in them, or nothing if it may."""
    return f"the session left from another laptop, {handoff.spec.sender}" if handoff.takeover.foreign else ""


def apply_work(handoff: Handoff) -> Outcome:
    """Write the work into the checkouts, unless it overlaps. The remarks say what was kept, or how to merge."""
    work = fetch.destination(handoff).unpacker
    outcome = applier(handoff, work).run(reason_to_keep_apart(handoff))
    if outcome.overlaps:
        advice = conflicts.advice(handoff, outcome.overlaps, shipments.last_sent(handoff), work.shipments.shipment(1))
        outcome.remarks = advice + outcome.remarks
    return outcome


def _land(context: StepContext, handoff: Handoff) -> ReturnResult:
    """Apply the work, and record where and under which id the session will go on."""
    spec = handoff.spec
    outcome = apply_work(handoff)
    cwd = os.path.normpath(dirs.returned(handoff.id) / spec.cwd_place) if outcome.overlaps else handoff.source_cwd
    result = ReturnResult(
        spec.session, cwd, _needs_new_id(context, handoff), overlaps=outcome.overlaps, advice=outcome.remarks
    )
    if handoff.back.rescued and not result.forked:
        message = f"`handoff back {handoff.id}` is restoring this session."
        fences.put(spec.agent, spec.session, Fence(FenceKind.AWAY, handoff.id, message))
    Path(cwd).mkdir(parents=True, exist_ok=True)
    # Another laptop's paths say nothing about the checkouts here.
    if outcome.overlaps and not handoff.takeover.foreign:
        came = fetch.destination(handoff).unpacker.shipments.shipment(1)
        result.advice += returned_copy.set_up(context.agent, handoff, came)
    context.journal.record_result(handoff.id, result)
    return result


def _needs_new_id(context: StepContext, handoff: Handoff) -> bool:
    """Return whether the returning history may not replace the laptop's own."""
    if handoff.rescued_as:
        return True
    if handoff.is_pull:
        # The original stays on the workstation, to which `start` could not send another of that id.
        return True
    agent = context.agent
    session = handoff.spec.session
    # Turns that the laptop took meanwhile exist nowhere else.
    has_gone_on = agent.history.answer(session, handoff.sent.mark).answered
    is_in_use = agent.sessions.must_fork(session, fetch.destination(handoff).history)
    return has_gone_on or is_in_use or (handoff.back.rescued and agent.sessions.state(session).live)


def remove_verified_copy(handoff: Handoff) -> None:
    """Delete `returned/ID` once its work is in the checkouts, and what `fetch` has copied once it is home."""
    if handoff.back.result:
        work_so_far.remove(handoff)
    if handoff.back.result and not handoff.back.result.overlaps:
        shutil.rmtree(dirs.returned(handoff.id), ignore_errors=True)
