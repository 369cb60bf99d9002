"""Finding out when this machine will stop, whatever holds it awake."""

from __future__ import annotations

import math
import subprocess
import time
from datetime import datetime
from pathlib import Path

from handoff.core.errors import Failure
from handoff.core.text import one_line
from handoff.system import dbus, processes
from handoff.system.dbus import Bus

_COMMAND_SECONDS = 20
# A larger number is in milliseconds, or no time at all.
_LATEST = 1e11


def scheduled() -> float:
    """Return the time of a shutdown that logind has been given, as by `shutdown -h 21:00`, or zero."""
    with Bus.system() as bus:
        kind, microseconds = bus.get(dbus.LOGIND, "ScheduledShutdown") or ("", 0)
    return microseconds / 1e6 if kind and not kind.startswith("dry-") else 0.0


def asked(stops_at: str) -> float:
    """Return the time that the user's command prints, or zero if it prints none."""
    try:
        result = processes.run(["/bin/sh", "-c", stops_at], _COMMAND_SECONDS, cwd=Path.home(), errors="replace")
    except subprocess.TimeoutExpired:
        raise _unknown(f"took over {_COMMAND_SECONDS} s") from None
    if result.returncode:
        raise _unknown(f"ended with status {result.returncode}: {result.stderr.strip()[-200:]}")
    lines = result.stdout.strip().splitlines()
    moment = _read(lines[-1].strip().strip('"')) if lines else 0.0
    if 0 < moment < time.time():
        raise _unknown(f"printed a time that has passed: {lines[-1]}")
    return moment


def _read(text: str) -> float:
    """Read seconds since 1970, or ISO 8601. A time with no zone is in this machine's."""
    try:
        moment = float(text) if text.replace(".", "", 1).isdigit() else datetime.fromisoformat(text).timestamp()
    except ValueError:
        moment = math.inf
    if moment > _LATEST:
        raise _unknown(f"printed no time: {text[:100]}")
    return moment


def _unknown(why: str) -> Failure:
    message = f"When the workstation stops is not known, since `stops_at` {one_line(why).rstrip(': ')}."
    return Failure("stop_unknown", message, "Have it print seconds since 1970, or ISO 8601.")
