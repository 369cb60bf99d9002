"""The worker's decisions: which step is next, and whether a failure means another try, a rollback or a halt."""

from __future__ import annotations

import threading
import time
import traceback
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

from handoff.core import messages
from handoff.core.errors import LinkLost, Notice, explain
from handoff.core.records import Handoff
from handoff.core.states import AT_REST, GOING_OUT, LAPTOP, UNINTERRUPTIBLE, Event, Phase
from handoff.laptop.handoffs import progress
from handoff.laptop.handoffs.step_context import StepContext
from handoff.store import board, settings

if TYPE_CHECKING:
    from handoff.laptop.inbound.steps import Inbound
    from handoff.laptop.outbound.steps import Outbound
    from handoff.laptop.standby.schedule import Standby

# In these phases only the workstation's answer will do, however long it takes.
_NO_GIVING_UP = {Phase.STARTING, Phase.REVOKING, Phase.RELEASING}


class Driver:
    def __init__(self, context: StepContext, sleep: Callable[[float], None] | None = None) -> None:
        self._context, self._journal, self._id = context, context.journal, context.id
        self._sleep = sleep or context.sleep
        # Held while the driver itself moves the handoff. `at` is the phase and attempt of the step under way.
        self.moving = threading.Lock()
        self.at: tuple[Phase, int] | None = None
        self.went_out = self._shallow = False

    # The logins take longest, so they start before the steps' code is loaded.
    @cached_property
    def outbound(self) -> Outbound:
        from handoff.laptop.outbound.steps import Outbound

        return Outbound(self._context)

    @cached_property
    def inbound(self) -> Inbound:
        from handoff.laptop.inbound.steps import Inbound

        return Inbound(self._context)

    @cached_property
    def standby(self) -> Standby:
        from handoff.laptop.standby.schedule import Standby

        return Standby(self._context, self.outbound)

    def is_overtaken(self, handoff: Handoff) -> bool:
        """Whether a command has made the step under way pointless. A standby ends its own when it is started."""
        if self.at is None or self.at[0] in UNINTERRUPTIBLE:
            return False
        leaving = self.at[0] in (Phase.STANDBY, Phase.PREPARING) and handoff.phase is Phase.PREPARING
        return (
            (handoff.shallow and not self._shallow and self.outbound.is_sending_bulk)
            if leaving
            else self.at != (handoff.phase, handoff.attempt)
        )

    def drive(self) -> bool:
        """Until the handoff is at rest. True if it is stuck on something that only the user can mend."""
        while (handoff := self._take()).phase not in AT_REST:
            self.went_out |= handoff.phase in GOING_OUT
            notice = self._persist(handoff)
            if self._has_moved(handoff):
                continue
            # After the grant, a login that fails says nothing about the agent, which may be hard at work.
            locked_out = notice and notice.code in ("login_failed", "host_key_changed")
            if notice is None:
                self._move(handoff, Event.DONE)
            elif Event.ERROR in LAPTOP[handoff.phase] and not (handoff.phase is Phase.STARTING and locked_out):
                self._move(handoff, Event.ERROR, notice)
            else:
                with self._journal.edit(self._id) as record:
                    way_out = f"Any command tries again; `handoff cancel {self._id} --force` frees the session."
                    record.obstacle = replace(notice, hint=f"{notice.hint} {way_out}")
                break
        self.at = None
        self._context.reporter.trouble(None)
        return handoff.phase not in AT_REST

    def _step(self, handoff: Handoff) -> None:
        match handoff.phase:
            case Phase.STANDBY:
                self.standby.keep(handoff)
            case Phase.PREPARING if handoff.prepared:
                self.outbound.leave_standby(handoff)
            case Phase.PREPARING:
                self._context.dial_main()
                self._context.dial_side()
                self.outbound.prepare(handoff)
            case Phase.FENCING:
                self.outbound.fence(handoff)
            case Phase.SENDING:
                self.outbound.send(handoff)
            case Phase.STARTING:
                self.outbound.start(handoff)
            case Phase.FETCHING | Phase.RESCUING:
                self.inbound.fetch(handoff)
            case Phase.RELEASING | Phase.REVOKING:
                self._context.reporter.step(f"ending the agent on {handoff.workstation}")
                self._context.link().call(messages.Revoke(self._id, handoff.claim))
            case Phase.APPLYING:
                self.inbound.apply(handoff)
            case Phase.UNDOING:
                board.lift(handoff.spec.agent, handoff.spec.session, self._id)
                if handoff.error and handoff.error.code == "session_away":
                    self._fence_unrecorded()
                elif handoff.turn_mark is not None:
                    self.outbound.continue_turn(handoff)

    def _fence_unrecorded(self) -> None:
        """The workstation runs the session under a handoff whose record and fence this laptop has lost."""
        from handoff.laptop.remote import unrecorded
        from handoff.laptop.remote.status_poll import Inquiry

        with Inquiry(self._journal, patient=True) as inquiry:
            unrecorded.find(self._journal, inquiry, [])

    def _try(self, handoff: Handoff) -> Exception | None:
        try:
            self._step(handoff)
        except Exception as error:
            notice = explain(error, "this laptop")
            progress.log(traceback.format_exc() if notice.code == "internal_error" else notice.message)
            self._context.hang_up()
            return error
        return None

    def _persist(self, handoff: Handoff) -> Notice | None:
        """Run the step, again and again while a lost link may come back. Gives the error that it ends in."""
        error, failed = self._try(handoff), time.monotonic()

        def lost_for() -> float:
            return time.monotonic() - max(failed, self._context.reporter.advanced)

        def goes_on(error: Exception | None) -> bool:
            if isinstance(error, LinkLost) and self._worth_another_try(handoff, error.notice, lost_for()):
                self._context.reporter.trouble(error.notice)
                return True
            return False

        if goes_on(error):
            import tenacity

            brisk, slow = (tenacity.wait_exponential(0.2, max=most) for most in (3, 20))
            error = tenacity.Retrying(
                retry=tenacity.retry_if_result(goes_on),
                wait=lambda state: (brisk if lost_for() < 300 else slow)(state),
                sleep=self._sleep,
            )(self._try_again, handoff)
        return explain(error, "this laptop") if error else None

    def _try_again(self, handoff: Handoff) -> Exception | None:
        """With what the last try has noted."""
        now = self._context.handoff()
        return self._try(now) if (now.phase, now.attempt) == (handoff.phase, handoff.attempt) else None

    def _has_moved(self, handoff: Handoff) -> bool:
        """By a command, since the step began."""
        now = self._context.handoff()
        return (now.phase, now.attempt) != (handoff.phase, handoff.attempt)

    def _worth_another_try(self, handoff: Handoff, notice: Notice, waited: float) -> bool:
        if self._has_moved(handoff):
            return False
        # A standby that nobody is waiting for tries until it lapses.
        if handoff.phase in _NO_GIVING_UP or (
            handoff.phase is Phase.STANDBY and (handoff.automatic or self._context.handoff().contacted)
        ):
            return True
        # A workstation that has never answered is most likely not there. A busy sshd drops a login now and then.
        if not self._context.reached and handoff.phase not in (Phase.FENCING, Phase.SENDING):
            return waited < 2 and ("reset" in notice.message or "closed" in notice.message.lower())
        return waited < settings.load().at(handoff.workstation).link_seconds

    def _take(self) -> Handoff:
        with self.moving:
            handoff = self._context.handoff()
            self.at, self._shallow = (handoff.phase, handoff.attempt), handoff.shallow
        return handoff

    def _move(self, handoff: Handoff, event: Event, error: Notice | None = None) -> None:
        with self.moving:
            self.at = None
            progress.log(f"{handoff.phase} {event}")
            self._context.reporter.step("")
            self._journal.move(self._id, event, handoff, error)
