"""Keeping the workstation awake for as long as one session needs it, and warning before it stops.

A cloud machine costs money, so the keeper lets go of one whose session rests, or gets nothing from its model.
"""

from __future__ import annotations

import logging
import math
import os
from dataclasses import replace

from handoff.core.errors import Failure, Notice, explain
from handoff.core.phases import Stage
from handoff.core.workstation_record import Power, WorkstationRecord
from handoff.workstation.host import stop_time
from handoff.workstation.host.awake import Awake
from handoff.workstation.pane import children
from handoff.workstation.session import activity
from handoff.workstation.session.hosted import HostedHandoff
from handoff.workstation.session.notify import notify

IDLE_SECONDS = 30 * 60
SILENT_SECONDS = 6 * 3600
NOTICE_SECONDS = 10 * 60
_RENEW_SECONDS = 30
_ASK_SECONDS = 5 * 60
_log = logging.getLogger(__name__)


class Keeper:
    """Runs beside a launcher, for all its life. A standby needs no machine awake, so nothing is held for one."""

    def __init__(self, hosted: HostedHandoff) -> None:
        self._hosted = hosted
        self._clock = hosted.clock
        self._awake: Awake | None = None
        self._power = Power()
        # The stage at the last check.
        self._stage = Stage.ABSENT
        # When the holds were last renewed, and when `stops_at` was last run.
        self._renewed = -math.inf
        self._asked = -math.inf
        # What that has printed.
        self._stops_at = 0.0
        # When the session last had work to do, and when the wait for its model's next answer began.
        self._worked = self._clock.monotonic()
        self._heard = self._clock.monotonic()
        # Where the history ended at the last answer.
        self._mark: int | None = None
        # The events that the user has been notified of, and that still hold.
        self._told: set[str] = set()

    def run(self) -> None:
        """Check after each change of the journal, and each second, until the process ends."""
        logged = ""
        while True:
            try:
                self.check()
                self._hosted.journal.wait(1)
            except Exception as error:
                if repr(error) != logged:
                    logged = repr(error)
                    _log.exception("the workstation could not be held awake")
                self._report(error)
                self._clock.sleep(1)

    def _report(self, error: Exception) -> None:
        """Record a fault before the first verdict, which waits for the keeper. Not knowing is not safe."""
        if not self._power.is_checked:
            cause = explain(error, "the workstation")
            message = f"handoff cannot tell whether the workstation stays awake. {cause.message}"
            try:
                self._record(Power(True, self._unless_waived(Notice("will_sleep", message, cause.hint))))
            except Exception as further:
                _log.debug("the fault could not be recorded: %s", further)

    def check(self) -> None:
        """Hold the machine or let it go, as the session now needs, and record how long it will stay up."""
        record = self._hosted.record()
        if record.spec is None or record.is_standby or record.stage is Stage.CLOSED:
            return
        if self._awake is None:
            why = f"Session {record.id} is at work"
            self._awake = Awake(why, record.spec.keep_awake, self._hosted.folder / "keep-awake.log", self._clock)
        awake = self._awake
        now = self._clock.monotonic()
        was_resting = now > self._worked + IDLE_SECONDS
        is_arriving = record.stage not in (Stage.ACCEPTED, Stage.PAUSED)
        # During `back` the endpoint holds the machine. One that was cut off may leave the session paused for days.
        is_working = record.stage is Stage.ACCEPTED and (record.night.working or record.night.awaits_reset)
        if is_working or is_arriving:
            self._worked = now
        if not is_working:
            self._heard = now
        is_newly_accepted = record.stage is Stage.ACCEPTED and self._stage is not Stage.ACCEPTED
        self._stage = record.stage
        is_due = is_newly_accepted or (was_resting and is_working) or now > self._renewed + _RENEW_SECONDS
        # A command that ends at once each time is not started each second.
        has_lost = awake.has_lost_a_command() and now > self._renewed + 1
        if is_due or has_lost:
            self._renewed = now
            with children.own_programs:
                self._renew(record, awake)

    def _renew(self, record: WorkstationRecord, awake: Awake) -> None:
        """Take or release the holds, record the outcome, and tell the user what is new."""
        power = self._find_stop(record)
        if record.stage is Stage.ACCEPTED and self._has_answered():
            self._heard = self._clock.monotonic()
        problem = None
        if self._clock.monotonic() > self._worked + IDLE_SECONDS:
            awake.release()
        elif self._clock.monotonic() > self._heard + SILENT_SECONDS:
            message = "The model has not answered for six hours, so handoff no longer keeps the workstation awake."
            if awake.holds_any:
                self._tell("may_sleep", message)
            awake.release()
            if awake.problem():
                problem = Notice("will_sleep", message, f"`handoff open {record.id}` shows what the session waits for.")
        else:
            awake.renew()
            problem = self._unless_waived(awake.problem(stop_is_known=self._stops_at > self._clock.time()))
            if problem is None:
                self._told.discard("may_sleep")
            elif record.stage is Stage.ACCEPTED:
                self._tell("may_sleep", f"{problem.message} {problem.hint}")
        self._record(replace(power, will_sleep=self._unless_waived(problem)))
        self._heed_stop(record, power.until)

    def _unless_waived(self, problem: Notice | None) -> Notice | None:
        return None if self._hosted.spec().never_sleeps else problem

    def _has_answered(self) -> bool:
        """Return whether the model has answered since this was last so."""
        history = self._hosted.agent.history
        session = self._hosted.current()
        mark = history.mark(session)
        has_answered = self._mark is None or mark < self._mark or history.answer(session, self._mark).answered
        if has_answered:
            self._mark = mark
        return has_answered

    def _find_stop(self, record: WorkstationRecord) -> Power:
        """Return when the machine stops, or why that is not known."""
        assert record.spec
        stop_unknown = self._power.stop_unknown
        if record.spec.stops_at and self._clock.monotonic() > self._asked + _ASK_SECONDS:
            self._asked = self._clock.monotonic()
            try:
                self._stops_at = stop_time.asked(record.spec.stops_at)
                stop_unknown = None
            except Failure as failure:
                # What it last printed is still the best that is known.
                stop_unknown = None if self._stops_at > self._clock.time() else failure.notice
        times = [moment for moment in (self._stops_at, stop_time.scheduled()) if moment > self._clock.time()]
        return Power(True, until=min(times, default=0.0), stop_unknown=stop_unknown)

    def _heed_stop(self, record: WorkstationRecord, until: float) -> None:
        """In the last minutes, tell the user, and keep the work on the disk. A provider may just cut the power."""
        if not until or until > self._clock.time() + NOTICE_SECONDS + _RENEW_SECONDS:
            self._told.discard("stopping")
        elif record.stage is Stage.ACCEPTED:
            os.sync()
            self._tell("stopping", f"The workstation stops at {activity.clock(until)}. The work so far is on its disk.")

    def _tell(self, event: str, text: str) -> None:
        if event not in self._told:
            self._told.add(event)
            self._hosted.note(text)
            notify(self._hosted, event, text)

    def _record(self, power: Power) -> None:
        if power != self._power:
            self._hosted.journal.record_power(self._hosted.id, power)
            self._power = power
