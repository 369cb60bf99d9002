"""The launcher's watch over an accepted session, for as long as its agent runs.

A fault of handoff's own must not end the agent. So it is logged, and the watch goes on. While it lasts, no notification
and no prompt gets through, so the user is told of a fault that goes on.
"""

from __future__ import annotations

import logging
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager

from handoff.adapters.base.agent import Runner
from handoff.core.errors import Notice, explain
from handoff.core.phases import Stage
from handoff.core.session import Activity, Profile
from handoff.system import dirs
from handoff.workstation.pane.children import Children, open_record
from handoff.workstation.pane.monitor import Monitor
from handoff.workstation.pane.outbox import Outbox
from handoff.workstation.session.hosted import HostedHandoff
from handoff.workstation.session.notify import notify

_log = logging.getLogger(__name__)
_CHECK_SECONDS = 0.5
# A UI takes seconds of CPU to start. It waits at most this long for the sessions that left with this one.
_UI_PATIENCE_SECONDS = 20
# For the process that takes a session over from the pane's, as after /bg.
_SUCCESSOR_SECONDS = 30
LASTING_SECONDS = 10


def keep_watch(hosted: HostedHandoff, runner: Runner, profile: Profile, children: Children, is_working: bool) -> None:
    """Show the agent's UI, deliver prompts and notify, until the agent ends. `is_working` says that a turn runs."""
    monitor = Monitor(hosted, Outbox(hosted, runner, profile), is_working)
    faults = WatchFaults(hosted)
    viewer: subprocess.Popen[bytes] | None = None
    patient_until = time.monotonic() + _UI_PATIENCE_SECONDS
    followed = _successors(hosted)
    while True:
        if not children.are_running():
            command = _await_successor(hosted, followed)
            if command is None:
                return
            if viewer is None or viewer.poll() is not None:
                followed = _successors(hosted)
                viewer = children(command, {}, vital=False)
        time.sleep(_CHECK_SECONDS)
        with faults.caught():
            stage = open_record(hosted).stage
            if time.monotonic() > patient_until or not hosted.journal.any_arriving():
                patient_until = 0
                if not runner.show(profile):
                    return
            if hosted.state().activity in (Activity.EXITED, Activity.WAITING_INPUT):
                runner.dismiss()
            monitor.check(stage)


def _successors(hosted: HostedHandoff) -> set[str]:
    """Return the ids under which the agent has said that a session goes on."""
    return {id for id in map(hosted.agent.history.successor, hosted.sessions()) if id}


def _await_successor(hosted: HostedHandoff, followed: set[str]) -> list[str] | None:
    """Return the command that shows the session, if the agent has passed it to a process with no terminal.

    A successor that has not been `followed` yet is waited for: its history may be there before its process is.
    """
    end = time.monotonic() + _SUCCESSOR_SECONDS
    while not (command := hosted.agent.sessions.attach_command(hosted.current())):
        is_expected = _successors(hosted) - followed
        if not is_expected or open_record(hosted).stage is Stage.PAUSED or time.monotonic() > end:
            return None
        time.sleep(0.2)
    return command


class WatchFaults:
    """Logs what goes wrong in the rounds of a watch, and reports a fault that lasts."""

    def __init__(self, hosted: HostedHandoff) -> None:
        self._hosted = hosted
        self._failing_since: float | None = None
        self._logged = ""
        self._is_reported = False

    @contextmanager
    def caught(self) -> Iterator[None]:
        """Run one round. No error leaves the block."""
        fault = None
        try:
            yield
        except Exception as error:
            fault = explain(error, "the workstation")
            # The same fault would come twice a second, all night.
            if fault.message != self._logged:
                self._logged = fault.message
                _log.exception("the session could not be checked")
        try:
            self._record(fault)
        except Exception as error:
            # As on a full disk. The next round tries again.
            _log.debug("the fault could not be recorded: %s", error)

    def _record(self, fault: Notice | None) -> None:
        hosted = self._hosted
        if fault is None:
            self._failing_since = None
            if self._is_reported:
                hosted.journal.record_watch_fault(hosted.id, None)
                self._is_reported = False
        elif self._failing_since is None:
            self._failing_since = hosted.clock.monotonic()
        elif not self._is_reported and hosted.clock.monotonic() - self._failing_since > LASTING_SECONDS:
            message = f"handoff cannot watch the session, so `notify` and `send` do not work. {fault.message}"
            log = dirs.short(hosted.folder / "launcher.log")
            hint = f"The agent goes on: `handoff open {hosted.id}` shows it. The log is in {log} there."
            hosted.journal.record_watch_fault(hosted.id, Notice("watch_failed", message, hint))
            self._is_reported = True
            notify(hosted, "failed", message)
