"""Finding the timers that put this machine to sleep, or stop it, once nobody seems to use it."""

from __future__ import annotations

import configparser
import os
import re
import shutil
import subprocess
from contextlib import suppress
from dataclasses import dataclass
from enum import Enum, auto
from pathlib import Path

from handoff.core.text import duration
from handoff.system import dbus, dirs
from handoff.system.dbus import Bus

GOOGLES_SCRIPT = Path("/google/scripts/keep_alive.sh")
_GNOME_POWER = "org.gnome.settings-daemon.plugins.power"
_NEVER_SUSPEND = "Run `sudo systemctl mask sleep.target suspend.target` there, or set `keep_awake`."
# By a variable that each sets in its machines.
_CLOUDS = {"CODESPACES": "A Codespace", "DEVPOD": "A DevPod workspace"}
# Until this release of systemd, a user's request to suspend passes that same user's locks.
_HEEDS_OWN_LOCKS = 257


class Means(Enum):
    """A way to hold the machine awake."""

    SLEEP_LOCK = auto()
    IDLE_LOCK = auto()
    GNOME = auto()
    POWER_MANAGER = auto()
    CAFFEINATE = auto()
    GOOGLE = auto()
    # The user's `keep_awake`, which is taken to stop any timer.
    OWN = auto()


@dataclass(frozen=True)
class Timer:
    """Something that ends the night on an idle machine."""

    # What it does, as a sentence with no full stop.
    effect: str
    # Any one of these stops it.
    stopped_by: frozenset[Means]
    cure: str


def find() -> list[Timer]:
    """List this machine's timers. A server has none."""
    with Bus.system() as bus:
        can_suspend = bus.call(dbus.LOGIND, "CanSuspend") != "na" and not _is_masked()
        found = [_logind(bus, can_suspend), _mac(), _cloud()]
        if can_suspend:
            found += _desktops(bus)
    return [timer for timer in found if timer]


def is_cloud() -> bool:
    """Return whether a provider may stop this machine, and takes an open connection for a reason not to."""
    return _cloud() is not None or os.environ.get("CODER") == "true"


def _is_masked() -> bool:
    units = (Path(top, "systemd/system", f"{name}.target") for top in ("/etc", "/run") for name in ("sleep", "suspend"))
    return any(unit.resolve() == Path(os.devnull) for unit in units)


def _output(*argv: str, **variables: str) -> str:
    """Return what a program prints, or nothing if it is missing or fails."""
    with suppress(OSError, subprocess.SubprocessError):
        return subprocess.check_output(
            argv, env=os.environ | variables, stdin=subprocess.DEVNULL, stderr=subprocess.DEVNULL, text=True, timeout=5
        ).strip()
    return ""


def _logind(bus: Bus, can_suspend: bool) -> Timer | None:
    action = bus.get(dbus.LOGIND, "IdleAction")
    if action in (None, "ignore", "lock") or (not can_suspend and re.search("suspend|sleep", action)):
        return None
    cure = "Set `IdleAction=ignore` in /etc/systemd/logind.conf there, or set `keep_awake`."
    return Timer(f"logind's idle action is {action}", frozenset({Means.IDLE_LOCK, Means.SLEEP_LOCK}), cure)


def _mac() -> Timer | None:
    minutes = re.search(r"^ *sleep +([1-9]\d*)", _output("pmset", "-g"), re.M)
    if not minutes:
        return None
    cure = "Run `sudo pmset -c sleep 0` there, or set `keep_awake`."
    return Timer(f"macOS sleeps after {duration(60 * int(minutes[1]))} idle", frozenset({Means.CAFFEINATE}), cure)


def _cloud() -> Timer | None:
    if GOOGLES_SCRIPT.exists():
        cure = f"Check that {GOOGLES_SCRIPT} runs there, or set `keep_awake`."
        return Timer("A Google Cloud Workstation stops when idle", frozenset({Means.GOOGLE}), cure)
    name = next((name for variable, name in _CLOUDS.items() if os.environ.get(variable) == "true"), None)
    cure = "Set `keep_awake` to a command that holds it up, or `stops_at` to one that prints when it stops."
    return Timer(f"{name} stops when idle", frozenset(), cure) if name else None


def _desktops(bus: Bus) -> list[Timer | None]:
    """Return the timers of the desktops that run. One that is only installed has none."""
    running = _users_by_program()
    own = {os.getuid()}
    gnome = running.get("gsd-power", set()) | running.get("gnome-shell", set())
    with Bus.session() as session:
        gnome |= own if session.owner(dbus.GNOME) else set()
    # The kernel keeps 15 characters of a program's name.
    kde = running.get("org_kde_powerdevil"[:15], set())
    # GNOME never suspends a virtual machine by itself.
    if gnome and _output("systemd-detect-virt", "--vm") not in ("", "none"):
        gnome = set()
    return [
        _own_gnome(bus) if gnome & own else None,
        _others_gnome() if gnome - own else None,
        _kde(is_own=kde == own) if kde else None,
    ]


def _users_by_program() -> dict[str, set[int]]:
    """Return which users run each program on this machine."""
    found: dict[str, set[int]] = {}
    for name in Path("/proc").glob("[0-9]*/comm"):
        with suppress(OSError):
            found.setdefault(os.fsdecode(name.read_bytes()).strip(), set()).add(name.parent.stat().st_uid)
    return found


def _gnome_seconds(**variables: str) -> int:
    """Return the idle time after which GNOME suspends on mains power, or zero if it does not."""
    action = _output("gsettings", "get", _GNOME_POWER, "sleep-inactive-ac-type", **variables)
    if action in ("", "'nothing'", "'blank'"):
        return 0
    seconds = re.search(r"\d+$", _output("gsettings", "get", _GNOME_POWER, "sleep-inactive-ac-timeout", **variables))
    return int(seconds[0]) if seconds else 0


def _own_gnome(bus: Bus) -> Timer | None:
    seconds = _gnome_seconds()
    if not seconds:
        return None
    release = re.search(r"\d+", bus.get(dbus.SYSTEMD, "Version") or "")
    passes_lock = release is not None and int(release[0]) < _HEEDS_OWN_LOCKS
    means = {Means.GNOME} if passes_lock else {Means.GNOME, Means.SLEEP_LOCK}
    cure = f"Run `gsettings set {_GNOME_POWER} sleep-inactive-ac-type nothing` there."
    return Timer(f"GNOME suspends it after {duration(seconds)} idle", frozenset(means), cure)


def _others_gnome() -> Timer | None:
    """Return the timer of the login screen, or of another user's desktop.

    Their own settings cannot be read, so the machine's settings for the login screen stand in.
    """
    has_profile = any(Path(top, "dconf/profile/gdm").exists() for top in ("/etc", "/usr/share"))
    seconds = _gnome_seconds(XDG_CONFIG_HOME=os.devnull, DCONF_PROFILE="gdm" if has_profile else "user")
    effect = f"GNOME's login screen suspends it after {duration(seconds)} idle"
    return Timer(effect, frozenset({Means.SLEEP_LOCK}), _NEVER_SUSPEND) if seconds else None


def _kde(is_own: bool) -> Timer | None:
    settings = configparser.ConfigParser(strict=False, interpolation=None, allow_no_value=True)
    folder = dirs.base("XDG_CONFIG_HOME")
    with suppress(configparser.Error):
        settings.read([folder / "powerdevilrc", folder / "powermanagementprofilesrc"] if is_own else [], "utf-8")
    # Plasma 6 suspends unless it is told not to. Plasma 5 has a section for that while it is on.
    is_off = settings.get("AC][SuspendAndShutdown", "AutoSuspendAction", fallback="1") == "0"
    if not shutil.which("kwriteconfig6") and settings.has_section("AC"):
        is_off = is_off or not settings.has_section("AC][SuspendSession")
    means = {Means.SLEEP_LOCK, Means.POWER_MANAGER} if is_own else {Means.SLEEP_LOCK}
    return None if is_off else Timer("KDE suspends it when idle", frozenset(means), _NEVER_SUSPEND)
