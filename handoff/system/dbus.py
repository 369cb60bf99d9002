"""Calling logind and the desktop over D-Bus. A bus or a service that is not there, or that refuses, gives None."""

from __future__ import annotations

import logging
import os
import time
from contextlib import suppress
from typing import Any

from jeepney import DBusAddress, DBusErrorResponse, MatchRule, MessageFlag, Properties, new_method_call
from jeepney.io.blocking import open_dbus_connection
from jeepney.wrappers import unwrap_msg

LOGIND = DBusAddress("/org/freedesktop/login1", "org.freedesktop.login1", "org.freedesktop.login1.Manager")
# For a process outside any session, such as a user service, this is the user's desktop.
OWN_SESSION = DBusAddress("/org/freedesktop/login1/session/auto", LOGIND.bus_name, "org.freedesktop.login1.Session")
SYSTEMD = DBusAddress("/org/freedesktop/systemd1", "org.freedesktop.systemd1", "org.freedesktop.systemd1.Manager")
GNOME = DBusAddress("/org/gnome/SessionManager", "org.gnome.SessionManager", "org.gnome.SessionManager")
# KDE's and Xfce's power managers both have this.
POWER_MANAGER = DBusAddress(
    "/org/freedesktop/PowerManagement/Inhibit",
    "org.freedesktop.PowerManagement",
    "org.freedesktop.PowerManagement.Inhibit",
)
_DAEMON = DBusAddress("/org/freedesktop/DBus", "org.freedesktop.DBus", "org.freedesktop.DBus")
_REPLY_SECONDS = 5
_log = logging.getLogger(__name__)


class Bus:
    """One connection. A desktop's inhibitor lasts for as long as the connection that asked for it."""

    def __init__(self, address: str, may_start_services: bool) -> None:
        self._may_start_services = may_start_services
        self._connection: Any = None
        try:
            self._connection = open_dbus_connection(address, enable_fds=True, auth_timeout=_REPLY_SECONDS)
        except (OSError, ValueError, RuntimeError) as error:
            _log.debug("there is no bus at %s: %s", address, error)

    @classmethod
    def system(cls) -> Bus:
        """Connect to the machine's bus."""
        return cls("SYSTEM", may_start_services=True)

    @classmethod
    def session(cls) -> Bus:
        """Connect to the bus of this user's desktop. An SSH login may not have been told where that is."""
        runtime = os.environ.get("XDG_RUNTIME_DIR") or f"/run/user/{os.getuid()}"
        return cls(os.environ.get("DBUS_SESSION_BUS_ADDRESS") or f"unix:path={runtime}/bus", may_start_services=False)

    def call(self, service: DBusAddress, method: str, signature: str = "", *arguments: object) -> Any:
        """Call a method, and return the first value of its reply."""
        return self._ask(new_method_call(service, method, signature or None, arguments))

    def get(self, service: DBusAddress, name: str) -> Any:
        """Return a property's value."""
        variant = self._ask(Properties(service).get(name))
        return variant[1] if variant else None

    def owner(self, service: DBusAddress) -> str | None:
        """Return the connection that provides a service. That changes when the service is started again."""
        owner: str | None = self.call(_DAEMON, "GetNameOwner", "s", service.bus_name)
        return owner

    def listen_to(self, service: DBusAddress) -> None:
        """Have `wait` end as soon as a property of this service changes."""
        rule = MatchRule(type="signal", member="PropertiesChanged", path=service.object_path)
        self.call(_DAEMON, "AddMatch", "s", rule.serialise())

    def wait(self, seconds: float) -> None:
        """Wait until a signal comes, or until the time is up."""
        if self._connection is None:
            time.sleep(seconds)
            return
        with suppress(TimeoutError):
            self._connection.receive(timeout=seconds)

    def _ask(self, message: Any) -> Any:
        if self._connection is None:
            return None
        if not self._may_start_services:
            message.header.flags |= MessageFlag.no_auto_start
        try:
            return next(iter(unwrap_msg(self._connection.send_and_get_reply(message, timeout=_REPLY_SECONDS))), None)
        except (OSError, DBusErrorResponse) as error:
            _log.debug("a call over D-Bus has failed: %s", error)
            return None

    def close(self) -> None:
        """End the connection."""
        if self._connection:
            self._connection.close()
            self._connection = None

    def __enter__(self) -> Bus:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
