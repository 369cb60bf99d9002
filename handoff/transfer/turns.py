"""Continuing a turn that a fence has ended, once the session turns out to stay where it is."""

from __future__ import annotations

from contextlib import suppress

from handoff.adapters.base.agent import Agent
from handoff.core.conversation import LogKind
from handoff.core.errors import Failure
from handoff.store import board
from handoff.system import retry

# A turn that the fence has just cut short may take a moment to end.
SETTLE_SECONDS = 1.0
PROMPT_SECONDS = 10.0


def was_stopped(agent: Agent, session: str, mark: int, tool_interrupted: bool, refusal: str) -> bool:
    """Return whether the turn that was under way at `mark` has ended because of the fence.

    `refusal` is how the fence's message begins.
    """
    is_idle = retry.until(lambda: not agent.sessions.state(session).busy, SETTLE_SECONDS, 0.1)
    return is_idle and (tool_interrupted or not ended_by_itself(agent, session, mark, refusal))


def ended_by_itself(agent: Agent, session: str, mark: int, refusal: str) -> bool:
    """Return whether the model gave its final answer, and had no call refused by the fence since `mark`."""
    # A history that cannot be read shows no final answer.
    with suppress(Failure, OSError):
        since = [entry.kind for record in agent.history.log(session, mark) for entry in record.entries]
        # A prompt that the fence blocked leaves the same words in the history, and stops no turn.
        if LogKind.TOOL in since and any(agent.history.texts(session, refusal, mark)):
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


def give_prompt(agent: Agent, session: str, text: str) -> bool:
    """Give the session a prompt, and return whether a new turn has begun."""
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
            return agent.sessions.prompt(session, text) and retry.until(has_begun, PROMPT_SECONDS, 0.1)
        finally:
            # A bridge must not take it later, after the user was told to go on by hand.
            board.remove(board.SIGNALS, agent.name, signal)
    except (Failure, OSError):
        return False
