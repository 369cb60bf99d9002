"""Moving the sessions while the lid is shut, and finding the moment at which the laptop may sleep.

Each session has its worker, which keeps the time limits by itself. So a service that hangs here changes no outcome.
"""

from __future__ import annotations

import logging
import threading
import time
from collections.abc import Callable
from dataclasses import replace

from handoff.core import lid
from handoff.core.errors import explain
from handoff.core.laptop_record import Handoff
from handoff.core.phases import AT_REST, GOING_OUT, OWNS, Phase
from handoff.core.session import Activity
from handoff.laptop.handoffs import rescues, workers
from handoff.laptop.lid import choice
from handoff.laptop.lid.choice import Choice
from handoff.laptop.outbound import begin
from handoff.store import board, lid_service
from handoff.store.laptop_journal import LaptopJournal
from handoff.store.lid_service import Closing
from handoff.system.lids import registry

_log = logging.getLogger(__name__)
_CHECK_SECONDS = 0.05
_REVIVE_SECONDS = 1


def needs_laptop(handoff: Handoff) -> bool:
    """Return whether the session has yet to be granted on the workstation, or to be free here."""
    if handoff.phase is Phase.STARTING:
        return handoff.obstacle is None and not (handoff.report and handoff.report.stage in OWNS)
    return handoff.phase not in AT_REST and handoff.obstacle is None


class Move:
    """One closing of the lid."""

    def __init__(self, journal: LaptopJournal, to: str | None, closed: float) -> None:
        self._journal = journal
        self._options = begin.StartOptions(to, in_background=True)
        self._closing = Closing(closed)
        # The lid may have closed again before the user was told of the last time.
        earlier = lid_service.last_closing()
        self._untold = earlier.handoffs if earlier and not earlier.is_told else []
        self._beginning: list[threading.Thread] = []
        self._is_called_off = False

    def run(self, has_opened: Callable[[], bool]) -> None:
        """Return once the laptop may sleep: no session needs it, the time is up, or the lid `has_opened` again."""
        self._begin_all()
        if self._beginning or self._closing.handoffs:
            threading.Thread(target=_lock_screen, daemon=True).start()
            self._wait(has_opened)
        if self._closing.handoffs or self._closing.stayed:
            self._record()

    def _begin_all(self) -> None:
        for handoff in self._journal.unfinished():
            if handoff.phase in GOING_OUT and needs_laptop(handoff):
                self._journal.record_lid(handoff.id, self._closing.time)
                self._closing.handoffs.append(handoff.id)
        choices = choice.of_open_sessions(self._journal)
        for each in choices:
            if not each.reason_to_stay:
                # One session's checks may wait for seconds, and must not hold up another's.
                self._beginning.append(threading.Thread(target=self._begin, args=(each,), daemon=True))
                self._beginning[-1].start()
        # Sessions that rest, or that the user has left out, are no news by themselves.
        if self._closing.handoffs or any(map(_was_hoped_to_go, choices)):
            self._closing.stayed += [
                f"{each.name} stayed. {each.reason_to_stay}" for each in choices if each.reason_to_stay
            ]

    def _begin(self, each: Choice) -> None:
        try:
            # A standby has its workstation, which the user may have chosen with `prepare --to`.
            options = replace(self._options, to=each.standby.workstation) if each.standby else self._options
            wanted = begin.checked_handoff(self._journal, each.session, options)
            wanted.request.by_lid = True
            wanted.request.lid_closed = self._closing.time
            (handoff,) = self._journal.begin(wanted)
            self._closing.handoffs.append(handoff.id)
            # If the service were killed now, the user would still be told on waking.
            self._record()
            if self._is_called_off:
                self._journal.call_off(handoff.id, lid.REOPENED)
            workers.ensure_worker(self._journal, handoff)
        except Exception as error:
            notice = explain(error, "this laptop")
            _log.error(notice.message, exc_info=notice.code == "internal_error")
            self._closing.stayed.append(f"{each.name} stayed. {notice.message} {notice.hint}")

    def _record(self) -> None:
        handoffs = list(dict.fromkeys(self._untold + self._closing.handoffs))
        lid_service.record_closing(replace(self._closing, handoffs=handoffs))

    def _handoffs(self) -> list[Handoff]:
        return [self._journal.latest(id) for id in list(self._closing.handoffs)]

    def _wait(self, has_opened: Callable[[], bool]) -> None:
        revived = time.monotonic()
        while time.time() < self._closing.time + lid.RELEASE_SECONDS:
            if has_opened():
                self._call_off()
                return
            # In this order: a thread adds its handoff before it ends.
            is_beginning = any(thread.is_alive() for thread in self._beginning)
            waiting = list(filter(needs_laptop, self._handoffs()))
            if not (waiting or is_beginning):
                return
            if time.monotonic() > revived + _REVIVE_SECONDS:
                revived = time.monotonic()
                for handoff in waiting:
                    workers.ensure_worker(self._journal, handoff)
            self._journal.wait(_CHECK_SECONDS)
        self._free_ungranted()

    def _call_off(self) -> None:
        self._is_called_off = True
        for handoff in self._handoffs():
            if handoff.request.by_lid:
                self._journal.call_off(handoff.id, lid.REOPENED)
            else:
                self._journal.record_lid(handoff.id, 0)
            workers.ensure_worker(self._journal, handoff)

    def _free_ungranted(self) -> None:
        """Roll back in place of a worker that hangs. A session that was never granted is this laptop's to free."""
        for handoff in self._handoffs():
            self._journal.roll_back_if_too_late(handoff)
        for handoff in self._handoffs():
            if handoff.phase is Phase.UNDOING and not handoff.granted:
                board.lift(handoff.spec.agent, handoff.spec.session, handoff.id)
                rescues.keep_fenced(self._journal, handoff)


def _was_hoped_to_go(each: Choice) -> bool:
    return each.session.state.activity is not Activity.IDLE and not (each.is_left_out or each.is_stopped)


def _lock_screen() -> None:
    with registry.own() as own:
        own.lock_screen()
