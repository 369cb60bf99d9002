"""The step that fences the session on the laptop, and waits for a running tool to finish."""

from __future__ import annotations

import time
from dataclasses import replace

from handoff.core import lid, status
from handoff.core.laptop_record import Handoff
from handoff.core.session import TERMINAL, Activity, SessionState
from handoff.laptop.handoffs.step_context import StepContext
from handoff.store import board, fences
from handoff.store.fences import Fence, FenceKind
from handoff.transfer import turns
from handoff.transfer.source import Source, dropped_question, wait_until_stopped


def fence_ahead(context: StepContext, handoff: Handoff) -> None:
    """Fence a session that the lid moves while it is still being checked, and do not wait for it.

    It would otherwise begin one tool after another, and the last would be cut short with no time to finish.
    """
    session = handoff.spec.session
    state = context.agent.sessions.state(session)
    if lid.is_in_turn(state):
        _record_interrupted(context, state)
        Source(context.agent, [session]).fence(_away(handoff), interrupt=False, since=handoff.created)


def _away(handoff: Handoff) -> Fence:
    return Fence(FenceKind.AWAY, handoff.id, status.fence_message(handoff))


def fence(context: StepContext, handoff: Handoff) -> None:
    """Fence the session and its forks, and return once they have stopped."""
    session = handoff.spec.session
    source = Source(context.agent, [session])
    # Whether the fence that stands interrupts a tool. None until one stands.
    interrupts: bool | None = None
    is_fenced_ahead = handoff.request.by_lid and fences.read(context.agent.name, session) is not None
    head_start = time.time() - handoff.request.lid_closed if is_fenced_ahead else 0

    def stop(waited: float) -> SessionState | None:
        nonlocal interrupts
        # A second `start --now` may come while we wait.
        requested = context.handoff().request.interrupts(time.time())
        if requested != interrupts:
            # Before the fence, since a bridge may end the tool at once.
            _record_interrupted(context, context.agent.sessions.state(session))
            source.fence(_away(handoff), requested, since=handoff.created)
            interrupts = requested
        forks = source.fence_forks(since=handoff.created)
        state = Source(context.agent, [session, *forks]).stop(requested, head_start + waited)
        # An adapter also reports an idle session as active, while it waits for its history to settle.
        if state and state.activity is not Activity.ACTIVE:
            _record_interrupted(context, state)
        return state

    context.reporter.step("fencing the session")
    state = context.agent.sessions.state(session)
    if handoff.request.by_lid and handoff.turn.mark is None and not lid.is_in_turn(state):
        context.journal.call_off(handoff.id, lid.TURN_OVER)
        return
    wait_until_stopped(stop, context.reporter.step)
    if handoff.request.by_lid and _has_finished(context):
        context.journal.call_off(handoff.id, lid.TURN_OVER)


def _has_finished(context: StepContext) -> bool:
    """Return whether the turn has come to its own end, before the fence could end it."""
    handoff = context.handoff()
    turn = handoff.turn
    if turn.mark is None or turn.tool_interrupted or turn.question:
        return False
    return turns.ended_by_itself(context.agent, handoff.spec.session, turn.mark, status.FENCE_OPENING)


def release_host(handoff: Handoff) -> None:
    """Let a turn end that a hook holds in an editor or app. The session runs on the workstation now."""
    if handoff.host != TERMINAL:
        board.signal(handoff.spec.agent, handoff.id, "left")


def _record_interrupted(context: StepContext, state: SessionState) -> None:
    """Record the turn, tool or question that the fence meets. A rollback must continue that turn."""
    handoff = context.handoff()
    turn = replace(handoff.turn)
    warnings = []
    if state.busy and turn.mark is None:
        turn.mark = context.agent.history.mark(handoff.spec.session)
    if state.activity is Activity.RUNNING_TOOL and handoff.request.interrupts(time.time()):
        turn.tool_interrupted = True
    if state.activity is Activity.WAITING_INPUT and not turn.question:
        turn.question = state.detail or "a permission"
        warnings.append(dropped_question(turn.question))
    if turn != handoff.turn:
        context.journal.record_stopped_turn(handoff.id, turn, *warnings)
