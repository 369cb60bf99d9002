"""The detached process that drives one handoff: hold the lock, read the journal, run the next step."""

from __future__ import annotations

import json
import os
import threading
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING

from handoff.core import messages
from handoff.core.errors import Failure, LinkLost, Notice, explain
from handoff.core.records import Handoff
from handoff.core.states import AT_REST, GOING_OUT, LAPTOP, Event, Phase
from handoff.flow import progress
from handoff.flow.errand import Errand
from handoff.link.dial import Dial
from handoff.store import board, settings
from handoff.store.journal import Journal
from handoff.system import build, desktop, dirs, files

if TYPE_CHECKING:
    from handoff.flow.back import Returner
    from handoff.flow.send import Sender

# In these phases only the workstation's answer will do, however long it takes.
_NO_GIVING_UP = {Phase.STARTING, Phase.REVOKING, Phase.RELEASING}
_AWAKE_SECONDS = 1800


def main(id: str, handed: str = "[]") -> None:
    journal, dials = Journal.open(), [Dial(*fields) for fields in json.loads(handed)]
    while (lock := files.claim(dirs.handoff(id) / "worker.lock")) is not None:
        worker = Worker(Errand(journal, id, dials))
        try:
            stuck = worker.drive()
        finally:
            os.close(lock)
        # A command may have moved the handoff on, and found the lock still held.
        if stuck or journal.get(id).phase in AT_REST:
            worker.finish()
            return


class Worker:
    def __init__(self, errand: Errand) -> None:
        self._errand, self._journal, self._id = errand, errand.journal, errand.id
        self._moving = threading.Lock()
        self._at: tuple[Phase, int] | None = None
        self._went_out = False

    @cached_property
    def _sender(self) -> Sender:
        from handoff.flow.send import Sender

        return Sender(self._errand)

    @cached_property
    def _returner(self) -> Returner:
        from handoff.flow.back import Returner

        return Returner(self._errand)

    def _step(self, phase: Phase) -> Callable[[Handoff], None]:
        match phase:
            case Phase.PREPARING:
                # The logins take longest, so they start before the rest of the code has loaded.
                self._errand.dial_main()
                self._errand.dial_side()
                return self._sender.prepare
            case Phase.FENCING:
                return self._sender.fence
            case Phase.SENDING:
                return self._sender.send
            case Phase.STARTING:
                return self._sender.start
            case Phase.FETCHING | Phase.RESCUING:
                return self._returner.fetch
            case Phase.RELEASING:
                return self._returner.release
            case Phase.APPLYING:
                return self._returner.apply
        return self._revoke if phase is Phase.REVOKING else self._undo

    def _revoke(self, handoff: Handoff) -> None:
        self._errand.reporter.step(f"stopping the agent on {handoff.workstation}")
        self._errand.link().call(messages.Revoke(self._id, handoff.claim))

    def _undo(self, handoff: Handoff) -> None:
        board.lift(handoff.visit.agent, handoff.visit.session, self._id)

    def drive(self) -> bool:
        """Until the handoff is at rest. True if it is stuck on something that only the user can mend."""
        threading.Thread(target=self._mind_commands, daemon=True).start()
        awake, started = desktop.stay_awake(), time.monotonic()
        lost_since, tries = None, 0
        while (handoff := self._take()).phase not in AT_REST:
            self._went_out |= handoff.phase in GOING_OUT
            try:
                self._step(handoff.phase)(handoff)
                self._move(handoff, Event.DONE)
                lost_since, tries = None, 0
                continue
            except Exception as error:
                notice, lost = explain(error, "this laptop"), isinstance(error, LinkLost)
                locked_out = notice.code in ("login_failed", "host_key_changed")
                progress.log(traceback.format_exc() if notice.code == "internal_error" else notice.message)
            self._errand.hang_up()
            lost_since = max(lost_since or time.monotonic(), self._errand.reporter.advanced)
            if self._worth_another_try(handoff, notice, lost, time.monotonic() - lost_since):
                self._errand.reporter.trouble(notice)
                time.sleep(
                    min(0.1 * 2 ** min(tries := tries + 1, 10), 3 if time.monotonic() - lost_since < 300 else 20)
                )
            # After the grant, a login that fails says nothing about the agent, which may be hard at work.
            elif Event.ERROR in LAPTOP[handoff.phase] and not (handoff.phase is Phase.STARTING and locked_out):
                self._move(handoff, Event.ERROR, notice)
            else:
                with self._journal.edit(self._id) as record:
                    way_out = f"Any command tries again; `handoff cancel {self._id} --force` frees the session."
                    record.setback = replace(notice, hint=f"{notice.hint} {way_out}")
                break
            if awake and awake.stdin and time.monotonic() - started > _AWAKE_SECONDS:
                awake.stdin.close()
        self._at = None
        self._errand.reporter.trouble(None)
        return handoff.phase not in AT_REST

    def _worth_another_try(self, handoff: Handoff, notice: Notice, lost: bool, waited: float) -> bool:
        if not lost or handoff.phase in _NO_GIVING_UP:
            return lost
        # A workstation that has never answered is most likely not there. A busy sshd drops a login now and then.
        if not self._errand.reached and handoff.phase not in (Phase.FENCING, Phase.SENDING):
            return waited < 2 and ("reset" in notice.message or "closed" in notice.message.lower())
        return waited < settings.load().at(handoff.workstation).link_seconds

    def _take(self) -> Handoff:
        with self._moving:
            handoff = self._errand.handoff()
            self._at = (handoff.phase, handoff.attempt)
        return handoff

    def _move(self, handoff: Handoff, event: Event, error: Notice | None = None) -> None:
        with self._moving:
            self._at = None
            progress.log(f"{handoff.phase} {event}")
            self._errand.reporter.step("")
            self._journal.move(self._id, event, handoff, error)

    def _mind_commands(self) -> None:
        """`cancel` moves the handoff in the journal. Starting afresh drops the step under way, wherever it is stuck."""
        while True:
            time.sleep(0.2)
            with self._moving:
                if not self._errand.folder.exists():
                    self._errand.hang_up()
                    os._exit(1)
                handoff = self._errand.handoff()
                if self._at and self._at != (handoff.phase, handoff.attempt):
                    self._errand.hang_up()
                    command = build.role_command("worker", self._id)
                    os.execv(command[0], command)

    def finish(self) -> None:
        """What nobody waits for."""
        handoff = self._errand.handoff()
        if self._went_out:
            from handoff.flow.announce import announce

            announce(self._journal, handoff)
        if handoff.phase is Phase.RETURNED:
            self._returner.tidy(handoff)
        self._errand.hang_up()
        if handoff.owes:
            with suppress(Failure):
                self._errand.link()
            self._errand.hang_up()
