"""The worker's decisions: which step is next, and whether a failure means another try, a rollback or a halt.

A command moves the handoff in the journal, and never talks to the worker. If that makes the step under way pointless,
the step's deadline is cancelled, and the driver goes on with the phase that it then finds.
"""

from __future__ import annotations

import logging
import threading
import time
from collections.abc import Callable, Mapping
from dataclasses import replace

import tenacity

from handoff.core import states
from handoff.core.errors import Failure, LinkLost, Notice, explain
from handoff.core.laptop_record import Handoff
from handoff.core.phases import AT_REST, GOING_OUT, Event, Phase
from handoff.laptop.handoffs import rescues, wake
from handoff.laptop.handoffs.step_context import StepContext
from handoff.store import settings
from handoff.system import deadlines
from handoff.system.deadlines import Cancelled, Deadline

# The work of one phase. It can be run again from its start, by this worker or a later one.
Step = Callable[[Handoff], None]

_log = logging.getLogger(__name__)
# The pause between two logins grows to 3 s, and to 20 s once the link has been down for five minutes.
_BRISK = tenacity.wait_exponential(0.2, max=3)
_SLOW = tenacity.wait_exponential(0.2, max=20)
_BRISK_SECONDS = 300
# For so long after the user's command, the worker may wake the workstation once. Later it is only background work.
_MAY_WAKE_SECONDS = 600


class Driver:
    """Runs one handoff's steps until it is at rest."""

    def __init__(
        self, context: StepContext, steps: Mapping[Phase, Step], clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._context = context
        self._steps = steps
        self._clock = clock
        # The handoff as it was when the step under way began, and that step's deadline.
        self._under_way: tuple[Handoff, Deadline] | None = None
        self._guard = threading.Lock()
        # Whether this worker has run a step of the way out, and so must announce the verdict.
        self.went_out = False
        # When the user ran the command for which this worker may still wake the workstation, or zero.
        self._wake_allowed_at = 0.0
        # Why the last wake failed. For as long as the workstation stays out of reach, that is the cause to show.
        self._wake_failure: LinkLost | None = None

    def drive(self) -> bool:
        """Run steps until the handoff is at rest. Return True if it is instead stuck until the user acts."""
        is_stuck = False
        while not is_stuck and (handoff := self._context.handoff()).phase not in AT_REST:
            self.went_out |= handoff.phase in GOING_OUT
            try:
                error = self._run_step(handoff)
            except Cancelled:
                _log.info("%s was cancelled", handoff.phase)
                self._context.hang_up()
                # The user who cancelled the step is not waiting for a verdict.
                self.went_out = False
                continue
            is_stuck = self._conclude(handoff, error)
        self._context.reporter.trouble(None)
        return is_stuck

    def cancel_if_overtaken(self) -> None:
        """Cancel the step under way if a command has made it pointless. Another thread calls this."""
        with self._guard:
            if self._under_way and self._is_overtaken(self._under_way[0], self._context.handoff()):
                self._under_way[1].cancel()

    def _is_overtaken(self, began: Handoff, now: Handoff) -> bool:
        """Return whether a command has made the step pointless, given the record at the step's start and now."""
        if began.phase in states.UNINTERRUPTIBLE:
            return False
        if now.phase is not Phase.PREPARING:
            return now.step != began.step
        # A second `start --shallow` asks not to wait for the old commits that are being sent.
        if now.request.shallow and not began.request.shallow and self._context.is_sending_bulk:
            return True
        # `start` needs whatever a standby is sending, so a standby's step is cut short only if its link is down.
        return began.phase is Phase.STANDBY and not self._context.is_online()

    def _run_step(self, handoff: Handoff) -> Notice | None:
        """Run the step of the handoff's phase under a deadline of its own. Return the error that it ends in."""
        deadline = Deadline()
        with self._guard:
            self._under_way = (handoff, deadline)
        try:
            with deadlines.in_force(deadline):
                error = self._try_while_link_may_return(handoff)
        finally:
            with self._guard:
                self._under_way = None
            if handoff.phase is Phase.STANDBY:
                # Answers to the standby say nothing of whether the workstation is there for `start`.
                self._context.reached = False
        # A step that was cancelled may have ended in any error, such as that of a link which was cut for it.
        deadline.check()
        return explain(error, "this laptop") if error else None

    def _conclude(self, handoff: Handoff, error: Notice | None) -> bool:
        """Move the handoff on after its step, unless a command has. Return whether it is stuck."""
        context = self._context
        if self._has_moved(handoff):
            return False
        if error and states.gets_stuck(handoff.phase, error):
            way_out = f"Any command tries again; `handoff cancel {handoff.id} --force` frees the session."
            context.journal.set_obstacle(handoff.id, replace(error, hint=f"{error.hint} {way_out}"))
            return True
        event = Event.ERROR if error else Event.DONE
        _log.info("%s %s", handoff.phase, event)
        context.reporter.step("")
        context.journal.move(handoff.id, event, seen=handoff, error=error)
        return False

    def _try_while_link_may_return(self, handoff: Handoff) -> Exception | None:
        """Run a step, and again after each lost link that is worth waiting for. Return its last error."""
        first_failure: float | None = None

        def down_for() -> float:
            return self._clock() - max(first_failure or 0, self._context.reporter.advanced)

        def should_retry(error: Exception | None) -> bool:
            nonlocal first_failure
            first_failure = self._clock() if first_failure is None else first_failure
            if not isinstance(error, LinkLost) or not self._is_worth_waiting(handoff, error.notice, down_for()):
                return False
            self._context.reporter.trouble(error.notice)
            return True

        return tenacity.Retrying(
            retry=tenacity.retry_if_result(should_retry),
            wait=lambda state: _BRISK(state) if down_for() < _BRISK_SECONDS else _SLOW(state),
            sleep=lambda seconds: self._pause(handoff, seconds),
        )(self._try_and_wake, handoff)

    def _try_and_wake(self, began: Handoff) -> Exception | None:
        """Run the step. If the workstation is not there and the user is waiting, wake it and run the step again."""
        dialled = time.time()
        logins = self._context.logins
        self._take_wake()
        error = self._try_once(began)
        self._take_wake()
        if self._context.logins > logins:
            self._wake_failure = None
            if began.phase is Phase.STANDBY:
                # `prepare` has had its answer, and a standby must not keep a machine up.
                self._wake_allowed_at = 0.0
        if not wake.is_unreachable(error) or self._has_moved(began):
            return error
        if time.time() > self._wake_allowed_at + _MAY_WAKE_SECONDS:
            return self._wake_failure or error
        try:
            if not wake.has_command(began.workstation):
                return error
            self._wake_allowed_at = 0.0
            self._wake_failure = None
            self._context.wake_workstation(dialled)
        except LinkLost as failure:
            _log.error(failure.notice.message)
            self._wake_failure = failure
            return failure
        except (Failure, OSError) as failure:
            _log.error("waking has failed: %s", failure)
            # After the grant, a fault on this side must not decide what only the workstation's answer can.
            return error if began.phase in states.NO_GIVING_UP else failure
        return self._try_once(began)

    def _take_wake(self) -> None:
        """Take over the user's permission to wake the workstation, so that it ends with this worker."""
        if self._context.handoff().wake_allowed_at:
            self._wake_allowed_at = self._context.journal.take_wake(self._context.id)

    def _pause(self, began: Handoff, seconds: float) -> None:
        """Sleep between two tries, unless a command has moved the handoff."""
        now = self._context.handoff()
        if now.step == began.step:
            self._context.sleep(seconds, now)

    def _try_once(self, began: Handoff) -> Exception | None:
        """Reload the record and run the step, unless a command has changed its phase. Return the step's error."""
        handoff = self._context.handoff()
        if handoff.step != began.step:
            return None
        try:
            with rescues.heeded(self._context.journal, handoff.id, self._context.link):
                self._steps[handoff.phase](handoff)
        except Exception as error:
            notice = explain(error, "this laptop")
            _log.error(notice.message, exc_info=notice.code == "internal_error")
            self._context.hang_up()
            deadlines.current().check()
            return error
        return None

    def _has_moved(self, began: Handoff) -> bool:
        """Return whether a command has moved the handoff since its step began."""
        return self._context.handoff().step != began.step

    def _is_worth_waiting(self, handoff: Handoff, trouble: Notice, waited: float) -> bool:
        """Return whether to log in again, after the link has been down for so long."""
        if self._has_moved(handoff):
            return False
        if handoff.phase in states.NO_GIVING_UP:
            return True
        # A standby keeps trying, unless `prepare` is still waiting for its first contact.
        if handoff.phase is Phase.STANDBY and (handoff.standby.automatic or self._context.handoff().contacted):
            return True
        if trouble.code == "wake_failed":
            return False
        was_there = self._context.reached or trouble.code == "link_lost"
        if was_there or handoff.phase in (Phase.FENCING, Phase.SENDING):
            return waited < settings.load().at(handoff.workstation).link_seconds
        # A workstation that has never answered is most likely not there. A busy sshd drops a login now and then.
        return waited < 2 and ("reset" in trouble.message or "closed" in trouble.message.lower())
