"""How an accepted session stands: what its agent is doing, read together with how its last turn ended."""

from __future__ import annotations

import time
from dataclasses import dataclass, field, replace

from handoff.adapters.base.agent import EMPTY_REPLY, Answer
from handoff.core import usage_limits
from handoff.core.conversation import Question
from handoff.core.session import Activity, SessionState
from handoff.core.text import one_line
from handoff.workstation.session.hosted import HostedHandoff

MOST_CONTINUATIONS = 3
# For a limit that names no time.
_GUESS_SECONDS = 3600
# Longer than any agent's pause between two tries that it does not announce.
_RETRY_SECONDS = 120


@dataclass(frozen=True)
class Condition:
    state: SessionState
    answer: Answer
    question: Question | None = None
    # Of a usage limit: when it ends, if that is known, and when handoff will have the session go on, if it will.
    resets: float = 0.0
    continues: float = 0.0
    limit: list[float] = field(default_factory=list)


def of(hosted: HostedHandoff, state: SessionState) -> Condition:
    """`state` is the agent's own."""
    agent, session = hosted.agent, hosted.current()
    answer = agent.history.answer(session, hosted.mark_of_arrival(session))
    state = agent.sessions.as_shown(state, hosted.pane)
    if state.activity is Activity.WAITING_INPUT:
        questions = (agent.sessions.question(id, hosted.pane) for id in hosted.sessions())
        return Condition(state, answer, next(filter(None, questions), None))
    if state.activity is Activity.RETRYING and answer.resets and usage_limits.is_limit(answer.retrying):
        return _limited(hosted, state, replace(answer, goes_on=True))
    if state.activity is not Activity.IDLE:
        return Condition(state, answer)
    if answer.passing and time.time() < answer.at + _RETRY_SECONDS:
        return Condition(replace(state, activity=Activity.RETRYING, detail=one_line(answer.passing, 300)), answer)
    if usage_limits.is_limit(answer.error):
        return _limited(hosted, state, answer)
    # Some agents keep a limit only in memory, which a restart has taken.
    if (
        (limit := hosted.record().limit)
        and limit[0] < hosted.record().launched
        and limit[2] == agent.history.mark(session)
    ):
        return _limited(hosted, state, replace(answer, at=limit[0], resets=limit[1]))
    if answer.error not in ("", EMPTY_REPLY):
        return Condition(replace(state, activity=Activity.FAILED, detail=one_line(answer.error, 300)), answer)
    return Condition(state, answer)


def _limited(hosted: HostedHandoff, state: SessionState, answer: Answer) -> Condition:
    record, resets = hosted.record(), answer.resets or usage_limits.reset_time(answer.error, answer.at)
    # An agent that was started again has forgotten that it meant to.
    by_itself = answer.goes_on and answer.at > record.launched
    wanted = hosted.spec().continue_after_limit and not by_itself and answer.at not in record.continued
    continues = (resets or answer.at + _GUESS_SECONDS) if wanted and len(record.continued) < MOST_CONTINUATIONS else 0
    until = f"until {clock(resets)}" if resets else "the reset time is not known"
    then = "it then goes on" if by_itself or (continues and resets) else "it then waits for a prompt"
    then = f"it tries again at {clock(continues)}" if continues and not resets else then
    state = replace(state, activity=Activity.LIMITED, detail=f"{until}; {then}")
    return Condition(
        state, answer, None, resets, continues, [answer.at, resets, hosted.agent.history.mark(hosted.current())]
    )


def clock(moment: float) -> str:
    return time.strftime("%a %H:%M %Z", time.localtime(moment))


def quiet_for(hosted: HostedHandoff, state: SessionState) -> float:
    """Since the last sign of life."""
    return time.time() - max(state.since, hosted.agent.sessions.heard(hosted.current())) if state.since else 0
