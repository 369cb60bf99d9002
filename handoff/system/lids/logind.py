"""The lid on Linux, through logind.

A delay lock on sleep will not do: NetworkManager disconnects on the very signal that starts the delay. With a lock on
the lid switch no sleep begins, and once that lock goes while the lid is shut, logind suspends by itself.
"""

from __future__ import annotations

import os
import re
import subprocess
from contextlib import suppress

from handoff.core.errors import Failure, Notice
from handoff.core.text import one_line
from handoff.system import dbus, holds
from handoff.system.dbus import Bus
from handoff.system.lids.base import WITHOUT_THE_LID, Lid, not_held

_SWITCH = "handle-lid-switch"
_STAYS_AWAKE = ("ignore", "lock")
# GNOME gives such a reason for the lock that it holds while an external monitor is attached.
_FOR_A_MONITOR = re.compile("monitor|display", re.IGNORECASE)
_LOCK_SETTING = ("gsettings", "get", "org.gnome.desktop.screensaver", "lock-enabled")


class LogindLid(Lid):
    """A blocking lock on logind's lid switch."""

    def __init__(self) -> None:
        self._bus = Bus.system()
        self._lock: holds.LogindLock | None = None
        self._was_closed = True

    def _get(self, name: str) -> object:
        return self._bus.get(dbus.LOGIND, name)

    def _other_locks(self) -> list[tuple[str, str]]:
        """List who else holds the lid switch, and why."""
        locks = self._bus.call(dbus.LOGIND, "ListInhibitors") or []
        return [(who, why) for what, who, why, *_ in locks if _SWITCH in what.split(":") and who != holds.WHO]

    def problem(self) -> Notice | None:
        if "WSL_DISTRO_NAME" in os.environ or "microsoft" in os.uname().release.lower():
            return not_held("Under WSL, Windows handles the lid and does not tell Linux of it.")
        if self._get("LidClosed") is None:
            return not_held("This machine has no logind that reports a lid.")
        if handlers := [who for who, why in self._other_locks() if not _FOR_A_MONITOR.search(why)]:
            is_kde = "powerdevil" in handlers[0].lower()
            name = "KDE" if is_kde else one_line(handlers[0], 60)
            hint = WITHOUT_THE_LID if is_kde else f"If it can leave the lid to logind, set that. Or: {WITHOUT_THE_LID}"
            return not_held(f"{name} handles the lid itself, and would not wait for handoff.", hint)
        on_battery = self._get("HandleLidSwitch")
        if on_battery in _STAYS_AWAKE and (self._get("HandleLidSwitchExternalPower") or on_battery) in _STAYS_AWAKE:
            return not_held("The lid does not put this laptop to sleep (`HandleLidSwitch` in logind.conf).")
        return None

    def _action(self) -> object:
        """Return what logind would do about the closed lid now, but for our lock."""
        if self._other_locks():
            return "ignore"
        if self._get("Docked"):
            return self._get("HandleLidSwitchDocked") or "ignore"
        on_mains = self._get("OnExternalPower") and self._get("HandleLidSwitchExternalPower")
        return on_mains or self._get("HandleLidSwitch")

    def _is_closed(self) -> bool:
        is_closed = self._get("LidClosed")
        if is_closed is None:
            raise Failure.of(not_held("logind does not say whether the lid is closed."))
        return bool(is_closed)

    def is_shut(self) -> bool:
        return self._is_closed() and self._action() not in _STAYS_AWAKE

    def hold(self) -> None:
        self._bus.listen_to(dbus.LOGIND)
        self._lock = holds.LogindLock(_SWITCH, "Sessions at work are moved before the laptop sleeps")
        if not self._lock.holds():
            hint = "Run it on the laptop's own desktop, and not over SSH."
            raise Failure.of(not_held("logind has refused handoff the lid.", hint))

    def wait_until_shut(self, seconds: float) -> bool:
        # Before systemd 255.3 no signal comes, so the lid is also looked at once the time is up.
        self._bus.wait(seconds)
        was_closed, self._was_closed = self._was_closed, self._is_closed()
        action = self._action() if self._was_closed else "ignore"
        if action == "lock" and not was_closed:
            # Our lock keeps logind from doing so.
            self._bus.call(dbus.OWN_SESSION, "Lock")
        return action not in _STAYS_AWAKE

    def let_go(self) -> None:
        if self._lock:
            self._lock.release()
        self._bus.close()

    def lock_screen(self) -> None:
        """Lock it, unless the user has turned GNOME's lock off. Any other desktop's locker heeds the same signal."""
        with suppress(OSError, subprocess.TimeoutExpired):
            if subprocess.run(_LOCK_SETTING, capture_output=True, timeout=2).stdout.strip() == b"false":
                return
        self._bus.call(dbus.OWN_SESSION, "Lock")
