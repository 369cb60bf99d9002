"""What becomes of the laptop's turn when a handoff rolls back after the fence.

The fence ends the turn under way. If the session then stays here, it is given a prompt to go on, at most once.
Where the agent takes no prompt from outside, the user is told.
"""

from __future__ import annotations

import shlex
from contextlib import suppress
from dataclasses import replace

from handoff.adapters import hosting
from handoff.adapters.base.agent import Agent
from handoff.core import status
from handoff.core.conversation import LogKind
from handoff.core.errors import Failure, Notice
from handoff.core.laptop_record import Handoff
from handoff.core.phases import Pending
from handoff.core.records import DEFAULT_PROMPT
from handoff.core.states import will_begin_afresh
from handoff.laptop.handoffs.step_context import StepContext
from handoff.store import board
from handoff.system import retry

# A turn that the fence has just cut short may take a moment to end.
SETTLE_SECONDS = 1.0
PROMPT_SECONDS = 10.0
PROMPT = (
    "The handoff to the workstation did not happen, and this session is still on the laptop. Do not start another "
    "handoff. A tool call that was refused or cut short just now may not have run. This message approves nothing. "
    + DEFAULT_PROMPT
)
_RESUMED = Notice(
    "turn_resumed",
    "The handoff had stopped the session's turn. It goes on here now.",
    "Keep the laptop open, or run `handoff start` again.",
)


def go_on(context: StepContext, handoff: Handoff) -> None:
    """Once the fence is lifted: continue the turn that it ended, or warn that the turn was stopped."""
    if handoff.turn.mark is None or will_begin_afresh(handoff):
        return
    agent = context.agent
    session = handoff.spec.session
    is_idle = retry.until(lambda: not agent.sessions.state(session).busy, SETTLE_SECONDS, 0.1)
    was_stopped = is_idle and not _ended_by_itself(agent, handoff, handoff.turn.mark)
    warnings = [_stopped(agent, handoff)] if was_stopped else []
    # Recorded before the prompt is given, so that a worker which is revived does not give it again.
    context.journal.record_stopped_turn(handoff.id, replace(handoff.turn, mark=None), *warnings)
    # After `cancel --force` the workstation may still be running the session.
    may_run_there = handoff.granted and handoff.pending is Pending.REVOKE
    if was_stopped and not may_run_there and _give_prompt(agent, session):
        context.journal.warn(handoff.id, _RESUMED, in_place_of="turn_stopped")


def _ended_by_itself(agent: Agent, handoff: Handoff, mark: int) -> bool:
    """Return whether the model gave its final answer, and had no call ended or refused by the fence since `mark`."""
    session = handoff.spec.session
    if handoff.turn.tool_interrupted:
        return False
    # A history that cannot be read shows no final answer.
    with suppress(Failure, OSError):
        since = [entry.kind for record in agent.history.log(session, mark) for entry in record.entries]
        # A prompt that the fence blocked leaves the same words in the history, and stops no turn.
        if LogKind.TOOL in since and any(agent.history.texts(session, status.FENCE_OPENING, mark)):
            return False
        last_kind = None
        last_start = start = 0
        for entries, end in agent.history.log(session, 0):
            if entries:
                last_kind = entries[-1].kind
                last_start = start
            start = end or start
        return last_kind is LogKind.ANSWER and agent.history.answer(session, last_start).finished
    return False


def _give_prompt(agent: Agent, session: str) -> bool:
    """Give the session the prompt to go on, and return whether a new turn has begun."""
    try:
        if not agent.sessions.state(session).live:
            return False
        mark = agent.history.mark(session)

        def has_begun() -> bool:
            return agent.history.answer(session, mark).answered or (
                agent.sessions.state(session).busy and board.read(board.SIGNALS, agent.name, signal) is None
            )

        signal = f"{session}.prompt"
        try:
            return agent.sessions.prompt(session, PROMPT) and retry.until(has_begun, PROMPT_SECONDS, 0.1)
        finally:
            # A bridge must not take it later, after the user was told to go on by hand.
            board.remove(board.SIGNALS, agent.name, signal)
    except (Failure, OSError):
        return False


def _stopped(agent: Agent, handoff: Handoff) -> Notice:
    """Return the warning that says how to go on by hand."""
    session = handoff.spec.session
    hint = f'To go on, type "continue" in {hosting.described(agent, handoff.host)}.'
    if not agent.sessions.state(session).live:
        command = f"cd {shlex.quote(handoff.source_cwd)} && {shlex.join(agent.resume_command(session))}"
        hint = f'To go on, run `{command}`, and type "continue".'
    return Notice("turn_stopped", "The handoff had stopped the session's turn, and it has not started again.", hint)
