"""How an accepted session stands: what its agent is doing, read together with how its last turn ended."""

from __future__ import annotations

import time
from dataclasses import dataclass, replace

from handoff.adapters.base.agent import EMPTY_REPLY, Answer
from handoff.core import model_errors
from handoff.core.conversation import Question
from handoff.core.errors import Notice
from handoff.core.model_errors import Cause
from handoff.core.records import DEFAULT_PROMPT
from handoff.core.session import Activity, SessionState
from handoff.core.text import one_line
from handoff.core.workstation_record import Outage, UsageLimit
from handoff.workstation.session.hosted import HostedHandoff

MOST_CONTINUATIONS = 3
# For a limit that names no time.
_GUESS_SECONDS = 3600
# Longer than any agent's pause between two tries that it does not announce.
_RETRY_SECONDS = 120
# After an error that passes, the pause doubles with each try, from the first to the longest.
_FIRST_PAUSE_SECONDS = 20
_LONGEST_PAUSE_SECONDS = 900
_OUTAGE_SECONDS = 3 * 3600


@dataclass(frozen=True)
class Condition:
    """A session's state as the user is shown it, with what lies behind that."""

    state: SessionState
    answer: Answer
    question: Question | None = None
    limit: UsageLimit | None = None
    # The errors that pass, as they will stand once the session has been made to go on after this one.
    outage: Outage | None = None
    # When handoff will have the session go on after that limit or error. Zero if it will not.
    continues: float = 0.0
    # What only the user can mend.
    problem: Notice | None = None

    @property
    def awaits_reset(self) -> bool:
        """Whether a usage limit has stopped a session that will go on after it."""
        return self.limit is not None and (self.continues > 0 or self.answer.goes_on)


def condition(hosted: HostedHandoff, state: SessionState) -> Condition:
    """Return how the session stands, given the state that its agent reports."""
    agent = hosted.agent
    session = hosted.current()
    answer = agent.history.answer(session, hosted.mark_of_arrival(session))
    state = agent.sessions.as_shown(state, hosted.pane)
    if state.activity is Activity.WAITING_INPUT:
        questions = (agent.sessions.question(id, hosted.pane) for id in hosted.sessions())
        return Condition(state, answer, next((question for question in questions if question), None))
    if state.activity is Activity.RETRYING and answer.resets and model_errors.is_limit(answer.retrying):
        return _limited(hosted, state, replace(answer, goes_on=True))
    if state.activity is not Activity.IDLE:
        return Condition(state, answer)
    if answer.passing and hosted.clock.time() < answer.at + _RETRY_SECONDS:
        return Condition(replace(state, activity=Activity.RETRYING, detail=one_line(answer.passing, 300)), answer)
    # By now it has not tried again, so that error has ended the turn.
    answer = replace(answer, error=answer.error or answer.passing)
    cause = model_errors.cause_of(answer.error, answer.cause) if answer.error else None
    if cause is Cause.LIMIT:
        return _limited(hosted, state, answer)
    # Some agents keep a limit only in memory, which a restart has taken.
    night = hosted.record().night
    limit = night.last_limit
    if limit and limit.at < night.launched and limit.mark == agent.history.mark(session):
        return _limited(hosted, state, replace(answer, at=limit.at, resets=limit.resets))
    if answer.error in ("", EMPTY_REPLY):
        return Condition(state, answer)
    failed = replace(state, activity=Activity.FAILED, detail=one_line(answer.error, 300))
    if cause is Cause.PASSING and hosted.spec().continue_after_limit:
        return _in_outage(hosted, failed, answer)
    return _signed_out(hosted, failed, answer) if cause is Cause.SIGNED_OUT else Condition(failed, answer)


def _signed_out(hosted: HostedHandoff, failed: SessionState, answer: Answer) -> Condition:
    """Return the condition of a session whose turn has ended because the model no longer takes its sign-in."""
    message = f"The sign-in of {hosted.agent.label} on the workstation has expired."
    hint = f"Run `{hosted.agent.program.word}` there and sign in, then `handoff send {hosted.id} continue`."
    state = replace(failed, detail=f"the sign-in has expired: {failed.detail}")
    return Condition(state, answer, problem=Notice("signed_out", message, hint))


def _in_outage(hosted: HostedHandoff, failed: SessionState, answer: Answer) -> Condition:
    """Return the condition of a session whose turn has ended in an error that passes."""
    night = hosted.record().night
    earlier = night.outage
    mark = hosted.agent.history.mark(hosted.current())
    if earlier and earlier.last == answer.at:
        # It has been told to go on after this very error.
        return Condition(replace(failed, activity=Activity.RETRYING) if night.waiting_prompts else failed, answer)
    if earlier and _lasts(hosted, earlier):
        outage = Outage(earlier.first, answer.at, earlier.tries + 1, mark)
    else:
        outage = Outage(answer.at, answer.at, 1, mark)
    due = answer.at + min(_FIRST_PAUSE_SECONDS * 2 ** (outage.tries - 1), _LONGEST_PAUSE_SECONDS)
    if max(due, hosted.clock.time()) > outage.first + _OUTAGE_SECONDS:
        return Condition(failed, answer)
    state = replace(failed, activity=Activity.RETRYING, detail=f"it tries again at {clock(due)}; {failed.detail}")
    return Condition(state, answer, outage=outage, continues=due)


def _lasts(hosted: HostedHandoff, outage: Outage) -> bool:
    """Return whether neither the model nor the user has said anything since an outage's last error."""
    history = hosted.agent.history
    session = hosted.current()
    is_ours = all(DEFAULT_PROMPT in text for text in history.typed(session, outage.mark))
    return is_ours and not history.answer(session, outage.mark).finished


def _limited(hosted: HostedHandoff, state: SessionState, answer: Answer) -> Condition:
    """Return the condition of a session whose turn a usage limit has ended."""
    night = hosted.record().night
    resets = answer.resets or model_errors.reset_time(answer.error, answer.at)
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
    return Condition(state, replace(answer, goes_on=goes_on_by_itself), limit=limit, continues=continues)


def clock(moment: float) -> str:
    """Return a time as its weekday, hour and zone on this machine."""
    return time.strftime("%a %H:%M %Z", time.localtime(moment))


def quiet_for(hosted: HostedHandoff, state: SessionState) -> float:
    """Return the seconds since the agent's last sign of life."""
    if not state.since:
        return 0
    return hosted.clock.time() - max(state.since, hosted.agent.sessions.heard(hosted.current()))
