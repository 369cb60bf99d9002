"""Telling the user, and the multiplexer, how an accepted session is doing, and having it go on after a limit."""

from __future__ import annotations

import time

from handoff.core.errors import Notice
from handoff.core.records import DEFAULT_PROMPT
from handoff.core.session import Activity, SessionState
from handoff.core.states import Stage
from handoff.core.status import STALLED_AFTER
from handoff.core.text import duration
from handoff.mux import registry as multiplexers
from handoff.workstation.pane import outbox
from handoff.workstation.session import activity
from handoff.workstation.session.activity import MOST_CONTINUATIONS, Condition
from handoff.workstation.session.guards import GuardRecords
from handoff.workstation.session.hosted import HostedHandoff
from handoff.workstation.session.notify import notify

_EVENTS = {
    Activity.WAITING_INPUT: "needs_input",
    Activity.IDLE: "finished",
    Activity.LIMITED: "limited",
    Activity.FAILED: "failed",
}
_WORKING = (Activity.ACTIVE, Activity.RUNNING_TOOL, Activity.RETRYING)
_FRESH_SECONDS = 3
# A provider's clock may be a little behind.
_AFTER_RESET_SECONDS = 5


class Monitor:
    def __init__(self, hosted: HostedHandoff, prompts: outbox.Outbox, working: bool) -> None:
        """Unless it is `working`, the session stands as it did when it was last announced."""
        self._hosted, self._outbox = hosted, prompts
        self._multiplexer = multiplexers.named(hosted.record().multiplexer)
        self._seen: tuple[str, object] | None = None
        self._announced: tuple[str, object] | None = ("", None) if working else None
        self._shown: Activity | None = None
        self._last: tuple[object, float, Condition] | None = None

    def look(self, stage: Stage) -> None:
        hosted, state = self._hosted, self._hosted.state()
        now = self._condition(state)
        if stage is Stage.ACCEPTED:
            self._announce_crashed_guards()
            delivering = self._outbox.deliver(state)
            self._announce(now, delivering)
            if not delivering and 0 < now.continues < time.time() - _AFTER_RESET_SECONDS:
                self._continue(state)
            if state.live and (working := now.state.activity in _WORKING) != hosted.record().working:
                with hosted.journal.edit(hosted.id) as record:
                    record.working = working
            if now.state.activity is Activity.LIMITED and now.limit != hosted.record().limit:
                with hosted.journal.edit(hosted.id) as record:
                    record.limit = now.limit
        if now.state.activity is not self._shown:
            self._multiplexer.report(hosted.id, hosted.agent.program.word, now.state.activity)
            self._shown = now.state.activity

    def _announce_crashed_guards(self) -> None:
        hosted = self._hosted
        for message in GuardRecords(hosted.folder).take_new_crashes():
            hosted.warn(Notice("guard_failed", message, f"Fix it on the workstation: `handoff open {hosted.id}`."))
            hosted.note(message)
            notify(hosted, "guard_failed", message)

    def _condition(self, state: SessionState) -> Condition:
        """It reads the history, so it is kept while nothing changes."""
        signs = (state, self._hosted.agent.history.mark(self._hosted.current()))
        if not self._last or self._last[0] != signs or time.monotonic() > self._last[1] + _FRESH_SECONDS:
            self._last = (signs, time.monotonic(), activity.of(self._hosted, state))
        return self._last[2]

    def _announce(self, now: Condition, delivering: bool) -> None:
        state, event = now.state, _EVENTS.get(now.state.activity, "")
        text = (now.answer.error or now.answer.said) if event == "finished" else state.detail
        if state.activity is Activity.ACTIVE and (quiet := activity.quiet_for(self._hosted, state)) > STALLED_AFTER:
            event, text = "stalled", f"Nothing has come from the model for {duration(quiet)}."
        if not state.live:
            return
        # A turn that a queued prompt follows is not the end.
        event = "" if delivering and event == "finished" else event
        # Between two looks, another turn or question may have begun and ended.
        seen = (event, now.question or (now.answer if event not in ("", "stalled") else None))
        # Seen twice: an agent that approves by itself asks for a moment too.
        if (seen == self._seen or not event) and seen != self._announced:
            if event and (self._announced or now.question):
                notify(self._hosted, event, text, now.question)
            self._announced = seen
        self._seen = seen

    def _continue(self, state: SessionState) -> None:
        """Only if the user has not gone on meanwhile."""
        hosted, self._last = self._hosted, None
        if (now := self._condition(state)).continues and self._outbox.is_free(state):
            with hosted.journal.edit(hosted.id) as record:
                record.continued.append(now.answer.at)
            hosted.note(f"Going on after the usage limit ({len(record.continued)} of at most {MOST_CONTINUATIONS}).")
            outbox.add(hosted, DEFAULT_PROMPT)
            self._outbox.deliver(state)
