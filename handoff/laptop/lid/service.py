"""The lid's service: the process that `lid on` installs, and that `lid watch` runs in the foreground."""

from __future__ import annotations

import logging
import os
import sys
import threading
import time
from collections.abc import Callable
from dataclasses import replace

from handoff.core.errors import Failure, explain
from handoff.core.lid import GRANT_SECONDS
from handoff.laptop.handoffs import workers
from handoff.laptop.lid import waking
from handoff.laptop.lid.latch import News
from handoff.laptop.lid.latch_client import LatchClient
from handoff.laptop.lid.move import Move
from handoff.laptop.lid.readiness import Readiness
from handoff.store import lid_service
from handoff.system import build, desktop, dirs, files, login, logs

_log = logging.getLogger(__name__)
_CHECK_SECONDS = 2
# The pause after a failure to hold the lid doubles up to this. Before a login on the desktop, logind refuses.
_LONGEST_PAUSE_SECONDS = 16

# Is given an event's name, and its text.
Show = Callable[[str, str], None]


def main(*to: str) -> None:
    """Run as a user service. Its manager has given it no terminal's environment, so it takes one."""
    os.environ.setdefault("SHELL", login.shell())
    login.adopt(login.interactive_environment() | dirs.variables())
    logs.to_file(lid_service.folder() / "service.log")
    # `lid watch` may be running.
    while files.claim(lid_service.lock()) is None:
        time.sleep(_CHECK_SECONDS)
    Service(next(iter(to), None), lambda event, text: _log.info("%s: %s", event, text)).run()


class Service:
    """Keeps the lid held and the sessions ready, and moves them when it closes. The caller holds the service's lock."""

    def __init__(self, to: str | None, show: Show) -> None:
        self._to = to
        self._show = show
        self._journal = workers.open_journal()
        self._build = build.stamp()
        # Set while the lid is held and open. Nothing is sent unasked for a lid that would move nothing.
        self._is_armed = threading.Event()
        self._telling = threading.Lock()

    def run(self, is_patient: bool = True) -> None:
        """Serve for ever. Unless `is_patient`, raise if the lid cannot be held from the start."""
        threading.Thread(target=self._keep_ready, daemon=True).start()
        pause = 0.25
        while True:
            try:
                with LatchClient() as latch:
                    self._await(latch, News.HELD)
                    is_patient = True
                    pause = 0.25
                    self._serve_one_closing(latch)
            except Failure as failure:
                if not is_patient:
                    raise
                if pause < _LONGEST_PAUSE_SECONDS:
                    self._show("not_held", failure.notice.message)
                time.sleep(pause)
                pause = min(2 * pause, _LONGEST_PAUSE_SECONDS)

    def _serve_one_closing(self, latch: LatchClient) -> None:
        self._show("armed", "The lid is held.")
        self._is_armed.set()
        threading.Thread(target=self._tell_of_last_closing, daemon=True).start()
        try:
            self._await(latch, News.CLOSED)
        finally:
            self._is_armed.clear()
        # This process may have been stopped meanwhile.
        if time.time() < latch.closed + GRANT_SECONDS:
            self._show("closed", "The lid has closed.")
            try:
                Move(self._journal, self._to, latch.closed).run(latch.has_opened)
            except Exception as error:
                # As with a mistake in the settings. Whatever it is, the laptop must sleep.
                _log.exception("the sessions could not be moved")
                self._show("notice", explain(error, "this laptop").message)
            self._show("released", f"The lid is let go, after {time.time() - latch.closed:.1f} s.")

    def _await(self, latch: LatchClient, wanted: News) -> None:
        """Wait for the latch to say this, and give signs of life meanwhile if it holds the lid."""
        while True:
            if self._is_armed.is_set():
                os.utime(lid_service.lock())
            if latch.hear(_CHECK_SECONDS) is wanted:
                return
            if build.stamp() not in (0, self._build):
                # An upgrade. The latch ends with this program, whose pipe to it is closed.
                os.execv(sys.executable, sys.orig_argv)

    def _keep_ready(self) -> None:
        readiness = Readiness(self._journal, self._to, self._notify)
        while self._is_armed.wait():
            try:
                readiness.check()
            except Exception:
                _log.exception("the sessions could not be checked")
            time.sleep(_CHECK_SECONDS)

    def _tell_of_last_closing(self) -> None:
        with self._telling:
            closing = lid_service.last_closing()
            if closing is None or closing.is_told:
                return
            waking.wait_for_outcomes(self._journal, closing)
            # The lid may have closed again. This news then goes with that of the next waking.
            if self._is_armed.is_set() and closing == lid_service.last_closing():
                lid_service.record_closing(replace(closing, is_told=True))
                self._notify(waking.title(self._journal, closing), "\n".join(waking.sentences(self._journal, closing)))

    def _notify(self, title: str, text: str) -> None:
        self._show("notice", f"{title}. {text}")
        desktop.notify(f"handoff: {title}", text)
