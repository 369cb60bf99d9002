"""How an accepted session stands: what its agent is doing, read together with how its last turn ended."""

from __future__ import annotations

import time
from dataclasses import dataclass, replace

from handoff.adapters.base.agent import EMPTY_REPLY, Answer
from handoff.core import usage_limits
from handoff.core.conversation import Question
from handoff.core.session import Activity, SessionState
from handoff.core.text import one_line
from handoff.core.workstation_record import UsageLimit
from handoff.workstation.session.hosted import HostedHandoff

MOST_CONTINUATIONS = 3
# For a limit that names no time.
_GUESS_SECONDS = 3600
# Longer than any agent's pause between two tries that it does not announce.
_RETRY_SECONDS = 120


@dataclass(frozen=True)
class Condition:
    """A session's state as the user is shown it, with what lies behind that."""

    state: SessionState
    answer: Answer
    question: Question | None = None
    limit: UsageLimit | None = None
    # When handoff will have the session go on after that limit. Zero if it will not.
    continues: float = 0.0


def condition(hosted: HostedHandoff, state: SessionState) -> Condition:
    """Return how the session stands, given the state that its agent reports."""
    agent = hosted.agent
    session = hosted.current()
    answer = agent.history.answer(session, hosted.mark_of_arrival(session))
    state = agent.sessions.as_shown(state, hosted.pane)
    if state.activity is Activity.WAITING_INPUT:
        questions = (agent.sessions.question(id, hosted.pane) for id in hosted.sessions())
        return Condition(state, answer, next((question for question in questions if question), None))
    if state.activity is Activity.RETRYING and answer.resets and usage_limits.is_limit(answer.retrying):
        return _limited(hosted, state, replace(answer, goes_on=True))
    if state.activity is not Activity.IDLE:
        return Condition(state, answer)
    if answer.passing and hosted.clock.time() < answer.at + _RETRY_SECONDS:
        return Condition(replace(state, activity=Activity.RETRYING, detail=one_line(answer.passing, 300)), answer)
    if usage_limits.is_limit(answer.error):
        return _limited(hosted, state, answer)
    # Some agents keep a limit only in memory, which a restart has taken.
    night = hosted.record().night
    limit = night.last_limit
    if limit and limit.at < night.launched and limit.mark == agent.history.mark(session):
        return _limited(hosted, state, replace(answer, at=limit.at, resets=limit.resets))
    if answer.error not in ("", EMPTY_REPLY):
        return Condition(replace(state, activity=Activity.FAILED, detail=one_line(answer.error, 300)), answer)
    return Condition(state, answer)


def _limited(hosted: HostedHandoff, state: SessionState, answer: Answer) -> Condition:
    """Return the condition of a session whose turn a usage limit has ended."""
    night = hosted.record().night
    resets = answer.resets or usage_limits.reset_time(answer.error, answer.at)
    # An agent that was restarted after the limit has forgotten that it meant to go on.
    goes_on_by_itself = answer.goes_on and answer.at > night.launched
    may_continue = answer.at not in night.continued and len(night.continued) < MOST_CONTINUATIONS
    continues = 0.0
    if hosted.spec().continue_after_limit and may_continue and not goes_on_by_itself:
        continues = resets or answer.at + _GUESS_SECONDS
    if continues and not resets:
        then = f"it tries again at {clock(continues)}"
    elif continues or goes_on_by_itself:
        then = "it then goes on"
    else:
        then = "it then waits for a prompt"
    until = f"until {clock(resets)}" if resets else "the reset time is not known"
    state = replace(state, activity=Activity.LIMITED, detail=f"{until}; {then}")
    limit = UsageLimit(answer.at, resets, hosted.agent.history.mark(hosted.current()))
    return Condition(state, answer, limit=limit, continues=continues)


def clock(moment: float) -> str:
    """Return a time as its weekday, hour and zone on this machine."""
    return time.strftime("%a %H:%M %Z", time.localtime(moment))


def quiet_for(hosted: HostedHandoff, state: SessionState) -> float:
    """Return the seconds since the agent's last sign of life."""
    if not state.since:
        return 0
    return hosted.clock.time() - max(state.since, hosted.agent.sessions.heard(hosted.current()))
