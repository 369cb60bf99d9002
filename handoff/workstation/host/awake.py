"""Holding this machine awake by every means that it has, and judging whether that is enough."""

from __future__ import annotations

import shutil
import time
from collections.abc import Callable
from pathlib import Path

from handoff.core.errors import Notice
from handoff.core.text import one_line
from handoff.system import holds
from handoff.system.clock import Clock
from handoff.system.holds import Hold
from handoff.workstation.host import timers
from handoff.workstation.host.timers import Means, Timer

# A command that cannot hold the machine has mostly ended by then, even one that first asks its provider.
_OWN_TRIAL_SECONDS = 2.0
_TRIAL_SECONDS = 0.1
# Once the user's command has failed sooner than this, it counts again only when a run has lasted this long.
_STEADY_SECONDS = 50


class Awake:
    """One session's holds. Each session has its own, so the machine is let go when the last one lets go."""

    def __init__(self, why: str, keep_awake: str, log: Path, clock: Clock = time) -> None:
        """Begin with no hold. `keep_awake` is the user's command, and `log` is for what that prints."""
        self._why = why
        self._keep_awake = keep_awake
        self._log = log
        self._clock = clock
        self._held: dict[Means, Hold] = {}
        # When the user's command last began, and its last words if it has failed and not run steadily since.
        self._own_began = 0.0
        self._own_failure: str | None = None
        # As they were last found.
        self.timers: list[Timer] = []

    @property
    def holds_any(self) -> bool:
        """Whether anything holds the machine."""
        return bool(self._held)

    def has_lost_a_command(self) -> bool:
        """Return whether a program that held the machine has ended. That costs nothing to find out."""
        watched = [hold for means, hold in self._held.items() if means is not Means.OWN or self._own_failure is None]
        return any(isinstance(hold, holds.Command) and hold.ends_within(0) for hold in watched)

    def renew(self) -> None:
        """Check each hold, and try for those that are missing. A desktop may have started or ended meanwhile."""
        self.timers = timers.find()
        self._judge_own()
        for means in [means for means, hold in self._held.items() if not hold.holds()]:
            self._held.pop(means).release()
        for means, take in self._ways().items():
            self._try(means, take)
        if any(Means.SLEEP_LOCK in timer.stopped_by for timer in self._unstopped_timers()) and shutil.which(
            "systemd-run"
        ):
            self._try(Means.SLEEP_LOCK, lambda: holds.ServiceLock(self._why))

    def release(self) -> None:
        """Let go of every hold."""
        while self._held:
            self._held.popitem()[1].release()

    def problem(self, stop_is_known: bool = False) -> Notice | None:
        """Return why the machine will not stay up, if it will not."""
        if self._keep_awake and (Means.OWN not in self._held or self._own_failure is not None):
            said = self._own_failure or self._last_words()
            message = "Nothing keeps the workstation awake, since `keep_awake` has ended"
            hint = "Set `keep_awake` to a command that goes on running there until it is ended."
            return Notice("will_sleep", f"{message}: {one_line(said)}" if said else f"{message}.", hint)
        for timer in self._unstopped_timers():
            # `stops_at` speaks for a timer that nothing can stop, and not for one whose hold has failed.
            if timer.stopped_by or not stop_is_known:
                return Notice("will_sleep", f"Nothing can keep the workstation awake. {timer.effect}.", timer.cure)
        return None

    def _judge_own(self) -> None:
        """Note whether the user's command fails soon after each start, which would pass every trial."""
        command = self._held.get(Means.OWN)
        if not isinstance(command, holds.Command):
            return
        has_lasted = self._clock.monotonic() > self._own_began + _STEADY_SECONDS
        if command.has_failed() and not has_lasted:
            self._own_failure = self._last_words()
        elif not command.has_failed() and (has_lasted or command.ends_within(0)):
            self._own_failure = None

    def _last_words(self) -> str:
        return self._log.read_text(errors="replace").strip()[-200:] if self._log.exists() else ""

    def _start_own(self) -> Hold:
        self._own_began = self._clock.monotonic()
        return _tried(["/bin/sh", "-c", self._keep_awake], _OWN_TRIAL_SECONDS, self._log)

    def _unstopped_timers(self) -> list[Timer]:
        """List the timers that no hold stops."""
        return [timer for timer in self.timers if self._held.keys().isdisjoint({Means.OWN, *timer.stopped_by})]

    def _ways(self) -> dict[Means, Callable[[], Hold]]:
        """Return how to take each hold that this machine may have."""
        ways: dict[Means, Callable[[], Hold]] = {
            Means.SLEEP_LOCK: lambda: holds.LogindLock("sleep", self._why),
            Means.IDLE_LOCK: lambda: holds.LogindLock("idle", self._why),
            Means.GNOME: lambda: holds.GnomeInhibitor(self._why),
            Means.POWER_MANAGER: lambda: holds.PowerManagerInhibitor(self._why),
        }
        if shutil.which("caffeinate"):
            # `-i` does nothing in a dark wake, such as one that the network has caused, and `-s` nothing on battery.
            ways[Means.CAFFEINATE] = lambda: _tried(["caffeinate", "-i", "-s"], _TRIAL_SECONDS)
        if timers.GOOGLES_SCRIPT.exists():
            ways[Means.GOOGLE] = lambda: _tried([str(timers.GOOGLES_SCRIPT)], _TRIAL_SECONDS)
        if self._keep_awake:
            ways[Means.OWN] = self._start_own
        return ways

    def _try(self, means: Means, take: Callable[[], Hold]) -> None:
        """Take a hold unless it is held, and keep it only if it is in force."""
        if means not in self._held:
            hold = take()
            if hold.holds():
                self._held[means] = hold
            else:
                hold.release()


def _tried(argv: list[str], seconds: float, log: Path | None = None) -> Hold:
    """Start a command, and give it time to fail."""
    command = holds.Command(argv, log)
    command.ends_within(seconds)
    return command
