"""Facts about the machine on which this process runs: its identity, its boot, its git and its free space."""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
from pathlib import Path

from handoff.system import dirs, files


def identity() -> str:
    """Return a random id for this account, made at first use. It tells two apart even behind one address."""
    path = dirs.state() / "identity"
    if not path.exists():
        files.write(path, os.urandom(8).hex())
    return path.read_text()


def boot() -> str:
    """Return an id that changes with every start of the machine."""
    if sys.platform == "linux":
        return Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    return subprocess.run(["/usr/sbin/sysctl", "-n", "kern.bootsessionuuid"], capture_output=True, text=True).stdout


def description() -> str:
    """Return the operating system and the CPU, such as "Linux x86_64"."""
    return f"{os.uname().sysname} {os.uname().machine}"


def git_version() -> str:
    """Return git's version, or nothing if git is not installed."""
    if not shutil.which("git"):
        return ""
    output = subprocess.run(["git", "--version"], capture_output=True, text=True).stdout
    return output.removeprefix("git version ").strip()


def free_bytes() -> int:
    """Return the free space for shipments or for worktrees, whichever disk has less."""
    return min(shutil.disk_usage(folder).free for folder in (dirs.state(), dirs.private(dirs.worktrees(""))))
