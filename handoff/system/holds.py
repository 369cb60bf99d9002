"""Ways to hold a machine awake. Each hold ends with the process that took it, however that ends."""

from __future__ import annotations

import io
import os
import select
import subprocess
from abc import ABC, abstractmethod
from contextlib import suppress
from pathlib import Path

from handoff.system import dbus, files, retry
from handoff.system.dbus import Bus

WHO = "handoff"
# Among the flags of GNOME's inhibitors.
_SUSPEND = 4
# Starts a command, and beside it a guard that ends their process group once the input closes. Descriptor 4 stays open
# for as long as any process of the command lives, and gets a line if the command fails.
_GUARDED = """\
exec 3<&0 4>&1 >&2
{ read -r _ <&3; trap '' TERM; kill 0; sleep 2; kill -9 0; } 4>&- &
{ "$@" <&3 || echo >&4; } &
"""


class Hold(ABC):
    """One reason for a machine not to sleep. Making one tries to take it."""

    @abstractmethod
    def holds(self) -> bool:
        """Return whether it is in force now."""

    @abstractmethod
    def release(self) -> None:
        """Let go of it."""


def _is_listed(what: str, why: str) -> bool:
    """Return whether logind has a blocking lock of ours."""
    with Bus.system() as bus:
        locks = bus.call(dbus.LOGIND, "ListInhibitors") or []
    return any(what in lock[0].split(":") and lock[1:4] == (WHO, why, "block") for lock in locks)


class LogindLock(Hold):
    """One of logind's blocking locks, such as `sleep` or `idle`."""

    def __init__(self, what: str, why: str) -> None:
        self._what = what
        self._why = why
        with Bus.system() as bus:
            lock = bus.call(dbus.LOGIND, "Inhibit", "ssss", what, WHO, why, "block")
        self._descriptor: int | None = lock.to_raw_fd() if lock else None
        if self._descriptor is not None:
            os.set_inheritable(self._descriptor, False)

    def holds(self) -> bool:
        return self._descriptor is not None and _is_listed(self._what, self._why)

    def release(self) -> None:
        if self._descriptor is not None:
            os.close(self._descriptor)
            self._descriptor = None


class GnomeInhibitor(Hold):
    """GNOME's own inhibitor. Its automatic suspend heeds none of logind's, and a closed lid does not heed this one."""

    def __init__(self, why: str) -> None:
        self._bus = Bus.session()
        self._cookie = self._bus.call(dbus.GNOME, "Inhibit", "susu", WHO, 0, why, _SUSPEND)

    def holds(self) -> bool:
        return self._cookie is not None and bool(self._bus.call(dbus.GNOME, "IsInhibited", "u", _SUSPEND))

    def release(self) -> None:
        self._bus.close()


class PowerManagerInhibitor(Hold):
    """The inhibitor of KDE's or Xfce's power manager. A closed lid does not heed it."""

    def __init__(self, why: str) -> None:
        self._bus = Bus.session()
        cookie = self._bus.call(dbus.POWER_MANAGER, "Inhibit", "ss", WHO, why)
        self._owner = None if cookie is None else self._bus.owner(dbus.POWER_MANAGER)

    def holds(self) -> bool:
        # KDE lists an inhibitor only after some seconds, so it is enough that the same manager still runs.
        return self._owner is not None and self._owner == self._bus.owner(dbus.POWER_MANAGER)

    def release(self) -> None:
        self._bus.close()


class Command(Hold):
    """A program that holds the machine awake for as long as it runs. It is no child of ours."""

    def __init__(self, argv: list[str], log: Path | None = None) -> None:
        with open(log or os.devnull, "wb", opener=files.private_opener) as output:
            self._starter = subprocess.Popen(
                ["/bin/sh", "-c", _GUARDED, "sh", *argv],
                cwd=Path.home(),
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=output,
                start_new_session=True,
            )
        self._starter.wait()

    def ends_within(self, seconds: float) -> bool:
        """Wait up to this long for the program to end, and return whether it has."""
        pipe = self._starter.stdout
        return pipe is None or pipe.closed or bool(select.select([pipe], [], [], seconds)[0])

    def has_failed(self) -> bool:
        """Return whether the program has ended with an error."""
        pipe = self._starter.stdout
        return isinstance(pipe, io.BufferedReader) and self.ends_within(0) and bool(pipe.peek(1))

    def holds(self) -> bool:
        return not self.ends_within(0)

    def release(self) -> None:
        for pipe in filter(None, (self._starter.stdin, self._starter.stdout)):
            with suppress(OSError):
                pipe.close()


class ServiceLock(Command):
    """logind's `sleep` lock, held by a user service.

    An SSH login is refused that lock. A service is judged by its user's desktop login, if there is one.
    """

    def __init__(self, why: str) -> None:
        self._why = why
        service = ["systemd-run", "--user", "--pipe", "--quiet", "--collect", "--"]
        super().__init__([*service, "systemd-inhibit", "--what=sleep", f"--who={WHO}", f"--why={why}", "cat"])
        retry.until(lambda: self.ends_within(0) or self.holds(), 10, 0.05)

    def holds(self) -> bool:
        return super().holds() and _is_listed("sleep", self._why)
