"""Telling the user, and the multiplexer, how an accepted session is doing, and having it go on after an error."""

from __future__ import annotations

from typing import NamedTuple

from handoff.core.errors import Notice
from handoff.core.phases import Stage
from handoff.core.records import DEFAULT_PROMPT
from handoff.core.session import Activity, SessionState
from handoff.core.status import STALLED_AFTER
from handoff.core.text import duration
from handoff.workstation.pane import outbox
from handoff.workstation.session import activity
from handoff.workstation.session.activity import MOST_CONTINUATIONS, Condition
from handoff.workstation.session.guards import GuardRecords
from handoff.workstation.session.hosted import HostedHandoff
from handoff.workstation.session.notify import notify

_EVENTS = {
    Activity.WAITING_INPUT: "needs_input",
    Activity.LIMITED: "limited",
    Activity.FAILED: "failed",
}
_WORKING = (Activity.ACTIVE, Activity.RUNNING_TOOL, Activity.RETRYING)
_FRESH_SECONDS = 3
# A provider's clock may be a little behind.
_AFTER_RESET_SECONDS = 5


class _News(NamedTuple):
    """Something to notify the user of. While the session works, there is none and its event is empty."""

    event: str = ""
    # The question or the answer. Between two checks, another may have taken the place of one of the same kind.
    subject: object = None


class _Cached(NamedTuple):
    inputs: object
    time: float
    condition: Condition


class Monitor:
    """Checks one session, twice a second."""

    def __init__(self, hosted: HostedHandoff, prompts: outbox.Outbox, working: bool) -> None:
        """Begin to monitor. If the session is not `working`, its first state is announced only if it is a question."""
        self._hosted = hosted
        self._clock = hosted.clock
        self._outbox = prompts
        self._seen: _News | None = None
        self._announced = _News() if working else None
        self._shown: Activity | None = None
        self._cached: _Cached | None = None

    def check(self, stage: Stage) -> None:
        """Do whatever the session's state now calls for. One that is paused for `back` is only shown."""
        hosted = self._hosted
        state = hosted.state()
        now = self._condition(state)
        if stage is Stage.ACCEPTED:
            self._announce_crashed_guards()
            is_delivering = self._outbox.deliver(state)
            self._announce(now, is_delivering)
            if not is_delivering and 0 < now.continues < self._clock.time() - _AFTER_RESET_SECONDS:
                self._continue(state)
            self._record(now, state)
        if now.state.activity is not self._shown:
            hosted.multiplexer.report(hosted.id, hosted.agent.program.word, now.state.activity)
            self._shown = now.state.activity

    def _record(self, now: Condition, state: SessionState) -> None:
        """Keep in the journal what must outlast a restart of the agent or the machine."""
        hosted = self._hosted
        night = hosted.record().night
        is_working = now.state.activity in _WORKING
        if state.live and (is_working, now.awaits_reset) != (night.working, night.awaits_reset):
            hosted.journal.record_working(hosted.id, is_working, now.awaits_reset)
        if now.limit and now.limit != night.last_limit:
            hosted.journal.record_limit(hosted.id, now.limit)

    def _announce_crashed_guards(self) -> None:
        hosted = self._hosted
        for message in GuardRecords(hosted.folder).take_new_crashes():
            hint = f"Fix it on the workstation: `handoff open {hosted.id}`."
            hosted.journal.warn(hosted.id, Notice("guard_failed", message, hint))
            hosted.note(message)
            notify(hosted, "guard_failed", message)

    def _condition(self, state: SessionState) -> Condition:
        """Return how the session stands. That reads the history, so it is kept for a while if nothing changes."""
        inputs = (state, self._hosted.agent.history.mark(self._hosted.current()))
        cached = self._cached
        if cached is None or cached.inputs != inputs or self._clock.monotonic() > cached.time + _FRESH_SECONDS:
            cached = self._cached = _Cached(inputs, self._clock.monotonic(), activity.condition(self._hosted, state))
        return cached.condition

    def _announce(self, now: Condition, is_delivering: bool) -> None:
        """Notify the user of what is new, once."""
        if not now.state.live:
            return
        event, text = self._event(now)
        # A turn that a queued prompt follows is not the end.
        if is_delivering and event == "finished":
            event = ""
        news = _News(event, now.question or (None if event in ("", "stalled") else now.answer))
        # News must be seen in two checks in a row: an agent that approves by itself also shows a question briefly.
        is_steady = news == self._seen or not event
        if is_steady and news != self._announced:
            if event and (self._announced is not None or now.question):
                notify(self._hosted, event, text, now.question)
            self._announced = news
        self._seen = news

    def _event(self, now: Condition) -> tuple[str, str]:
        """Return the event for `notify` that the session's state stands for, and its text."""
        if now.state.activity is Activity.ACTIVE:
            quiet = activity.quiet_for(self._hosted, now.state)
            if quiet > STALLED_AFTER:
                return "stalled", f"Nothing has come from the model for {duration(quiet)}."
        if now.state.activity is Activity.IDLE:
            return "finished", now.answer.error or now.answer.said
        if now.problem:
            return "failed", f"{now.problem.message} {now.problem.hint}"
        return _EVENTS.get(now.state.activity, ""), now.state.detail

    def _continue(self, state: SessionState) -> None:
        """Have the session go on after a usage limit or an error that passes, unless the user has meanwhile."""
        hosted = self._hosted
        self._cached = None
        now = self._condition(state)
        if not now.continues or not self._outbox.is_free(state):
            return
        if now.outage:
            hosted.journal.record_retry(hosted.id, now.outage)
            hosted.note(f"Going on after an error that may have passed (try {now.outage.tries}).")
        else:
            count = hosted.journal.record_continued(hosted.id, now.answer.at)
            hosted.note(f"Going on after the usage limit ({count} of at most {MOST_CONTINUATIONS}).")
        outbox.continue_turn(hosted, DEFAULT_PROMPT)
        self._outbox.deliver(state)
        self._cached = None
