"""What becomes of the laptop's turn when a handoff rolls back after the fence.

The fence ends the turn under way. If the session then stays here, it is given a prompt to go on, at most once.
Where the agent takes no prompt from outside, the user is told.
"""

from __future__ import annotations

import shlex
from dataclasses import replace

from handoff.adapters import hosting
from handoff.adapters.base.agent import Agent
from handoff.core import status
from handoff.core.errors import Notice
from handoff.core.laptop_record import Handoff
from handoff.core.phases import Pending
from handoff.core.records import DEFAULT_PROMPT
from handoff.core.states import will_begin_afresh
from handoff.laptop.handoffs.step_context import StepContext
from handoff.transfer import turns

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
    turn = handoff.turn
    was_stopped = turns.was_stopped(agent, session, handoff.turn.mark, turn.tool_interrupted, status.FENCE_OPENING)
    warnings = [_stopped(agent, handoff)] if was_stopped else []
    # Recorded before the prompt is given, so that a worker which is revived does not give it again.
    context.journal.record_stopped_turn(handoff.id, replace(turn, mark=None), *warnings)
    # After `cancel --force` the workstation may still be running the session.
    may_run_there = handoff.granted and handoff.pending is Pending.REVOKE
    if was_stopped and not may_run_there and turns.give_prompt(agent, session, PROMPT):
        context.journal.warn(handoff.id, _RESUMED, in_place_of="turn_stopped")


def _stopped(agent: Agent, handoff: Handoff) -> Notice:
    """Return the warning that says how to go on by hand."""
    session = handoff.spec.session
    hint = f'To go on, type "continue" in {hosting.described(agent, handoff.host)}.'
    if not agent.sessions.state(session).live:
        command = f"cd {shlex.quote(handoff.source_cwd)} && {shlex.join(agent.resume_command(session))}"
        hint = f'To go on, run `{command}`, and type "continue".'
    return Notice("turn_stopped", "The handoff had stopped the session's turn, and it has not started again.", hint)
