"""A private D-Bus, with stand-ins for logind and for GNOME's session manager."""

from __future__ import annotations

import os
import select
import subprocess
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any

from jeepney import DBusAddress, HeaderFields, MessageType, message_bus, new_error, new_method_return, new_signal
from jeepney.io.blocking import open_dbus_connection

from integration.lab.support import program, write

_CONFIG = """<busconfig><listen>unix:path={socket}</listen><policy context="default">
<allow own="*"/><allow send_destination="*"/><allow receive_sender="*"/></policy></busconfig>"""


class Refused(Exception):
    """What a stand-in answers with an error."""


class PrivateBus:
    """A real dbus-daemon, which serves as a machine's system bus and as its session bus."""

    def __init__(self, folder: Path) -> None:
        config = write(folder / "bus.conf", _CONFIG.format(socket=folder / "bus"))
        argv = [program("dbus-daemon"), "--nofork", "--print-address", f"--config-file={config}"]
        self._daemon = subprocess.Popen(argv, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True)
        assert self._daemon.stdout
        self.address = self._daemon.stdout.readline().strip()
        self.variables = dict.fromkeys(("DBUS_SYSTEM_BUS_ADDRESS", "DBUS_SESSION_BUS_ADDRESS"), self.address)

    def __enter__(self) -> PrivateBus:
        return self

    def __exit__(self, *_: object) -> None:
        self._daemon.kill()
        self._daemon.communicate()


class Service:
    """Answers each call with its method of the same name, which returns a signature and the values."""

    name = ""

    def __init__(self, bus: PrivateBus) -> None:
        self.properties: dict[str, tuple[str, Any]] = {}
        self._bus = bus
        self._connection = open_dbus_connection(bus.address, enable_fds=True, auth_timeout=30)
        self._connection.send_and_get_reply(message_bus.RequestName(self.name))
        self._sender = ""
        self._sending = threading.Lock()
        self._sent: list[int] = []
        threading.Thread(target=self._serve, daemon=True).start()

    def _serve(self) -> None:
        with suppress(OSError):
            while True:
                call = self._connection.receive()
                if call.header.message_type is MessageType.method_call:
                    with self._sending:
                        self._answer(call)

    def _answer(self, call: Any) -> None:
        self._sender = call.header.fields[HeaderFields.sender]
        try:
            signature, *values = getattr(self, call.header.fields[HeaderFields.member])(*call.body)
            self._connection.send(new_method_return(call, signature, tuple(values)))
        except (Refused, AttributeError, KeyError):
            self._connection.send(new_error(call, "org.freedesktop.DBus.Error.AccessDenied"))
        while self._sent:
            os.close(self._sent.pop())

    def Get(self, _: str, name: str) -> tuple[str, Any]:
        return "v", self.properties[name]


class Logind(Service):
    """logind's lid and locks. Each lock lasts until every copy of its descriptor is closed."""

    name = "org.freedesktop.login1"

    def __init__(self, bus: PrivateBus, refuses: tuple[str, ...] = ()) -> None:
        self.refuses = refuses
        self._locks: dict[int, tuple[str, ...]] = {}
        super().__init__(bus)
        self.properties["IdleAction"] = ("s", "ignore")
        self.properties |= dict.fromkeys(("LidClosed", "Docked", "OnExternalPower"), ("b", False))
        self.properties |= {"HandleLidSwitch": ("s", "suspend"), "HandleLidSwitchDocked": ("s", "ignore")}
        self.properties["HandleLidSwitchExternalPower"] = ("s", "")
        self.screen_locks = 0

    def set_lid(self, closed: bool, announces: bool = True) -> None:
        """Close or open the lid. Before systemd 255.3, nothing announces that."""
        self.properties["LidClosed"] = ("b", closed)
        if announces:
            sender = DBusAddress("/org/freedesktop/login1", interface="org.freedesktop.DBus.Properties")
            changed = (f"{self.name}.Manager", {"LidClosed": ("b", closed)}, [])
            with self._sending:
                self._connection.send(new_signal(sender, "PropertiesChanged", "sa{sv}as", changed))

    def would_suspend(self) -> bool:
        """Return whether logind would now put the laptop to sleep for its lid."""
        is_held = any("handle-lid-switch" in what for what in self.held())
        return self.properties["LidClosed"][1] and not self.properties["Docked"][1] and not is_held

    def hold_for(self, what: str, who: str, why: str) -> int:
        """Take a lock for another program, and return the descriptor that holds it."""
        ours, theirs = os.pipe()
        self._locks[ours] = (what, who, why, "block")
        return theirs

    def Lock(self) -> tuple[str]:
        self.screen_locks += 1
        return ("",)

    def held(self) -> list[str]:
        """List what each lock is for."""
        return sorted(lock[0] for lock in self._open_locks())

    def forget(self) -> None:
        """Drop every lock, although its descriptor is open."""
        self._locks = {}

    def _open_locks(self) -> list[tuple[str, ...]]:
        return [lock for pipe, lock in list(self._locks.items()) if not select.select([pipe], [], [], 0)[0]]

    def Inhibit(self, what: str, who: str, why: str, mode: str) -> tuple[str, int]:
        if what in self.refuses:
            raise Refused
        ours, theirs = os.pipe()
        self._locks[ours] = (what, who, why, mode)
        self._sent.append(theirs)
        return "h", theirs

    def ListInhibitors(self) -> tuple[str, list[tuple[object, ...]]]:
        return "a(ssssuu)", [(*lock, os.getuid(), 0) for lock in self._open_locks()]

    def CanSuspend(self) -> tuple[str, str]:
        return "s", "challenge"


class Gnome(Service):
    """GNOME's session manager. An inhibitor lasts as long as the connection that asked for it."""

    name = "org.gnome.SessionManager"

    def __init__(self, bus: PrivateBus, refuses: bool = False) -> None:
        self.refuses = refuses
        self._flags: dict[str, int] = {}
        super().__init__(bus)

    def is_inhibited(self, flags: int = 4) -> bool:
        """Return whether anyone who is still connected inhibits this. The default is suspending."""
        with open_dbus_connection(self._bus.address, auth_timeout=30) as connection:
            (connected,) = connection.send_and_get_reply(message_bus.ListNames()).body
        return any(self._flags.get(sender, 0) & flags for sender in connected)

    def Inhibit(self, _: str, __: int, ___: str, flags: int) -> tuple[str, int]:
        if self.refuses:
            raise Refused
        self._flags[self._sender] = flags
        return "u", len(self._flags)

    def IsInhibited(self, flags: int) -> tuple[str, bool]:
        return "b", self.is_inhibited(flags)


# A `gsettings` with GNOME's defaults.
GSETTINGS = """case $3 in *-type) echo "'suspend'" ;; *-timeout) echo 900 ;; esac"""
