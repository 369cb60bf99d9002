"""Telling a process from a later one with the same pid, by the time at which it started.

Every hook loads this module, so what only a Mac needs is imported where it is used.
"""

import os
import sys
import time


def birth(pid: int) -> str | None:
    """Return a token for this life of the pid, or None if it is not running.

    agents/shared/board.js makes the same token.
    """
    if sys.platform == "linux":
        fields = stat(pid)
        if not fields or fields[0] in "ZX":
            return None
        with open("/proc/sys/kernel/random/boot_id") as boot:
            return f"{boot.read(8)}:{fields[19]}"
    state, _, started = ps("-o", "stat=,lstart=", "-p", str(pid)).strip().partition(" ")
    return started.strip() if state and state[0] != "Z" else None


def started(pid: int) -> float | None:
    """Return when the process began, to within a second, or None if it is not running."""
    born = birth(pid)
    if born is None:
        return None
    if sys.platform == "linux":
        booted = time.time() - time.clock_gettime(time.CLOCK_BOOTTIME)
        return booted + int(born.partition(":")[2]) / os.sysconf("SC_CLK_TCK")
    import calendar

    return calendar.timegm(time.strptime(born, "%c"))


def stat(pid: int) -> list[str]:
    """Return the fields of /proc/PID/stat after the program's name, which may hold anything."""
    try:
        with open(f"/proc/{pid}/stat", errors="replace") as file:
            return file.read().rpartition(")")[2].split()
    except OSError:
        return []


def ps(*arguments: str) -> str:
    """Run `ps` in a fixed locale and time zone, and return its output."""
    import subprocess

    environment = {"PATH": os.defpath, "LC_ALL": "C", "TZ": "UTC"}
    return subprocess.run(["ps", *arguments], env=environment, capture_output=True, text=True, errors="replace").stdout
