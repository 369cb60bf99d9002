"""Facts about this machine."""

from __future__ import annotations

import os
import shutil
import subprocess
import sys
from pathlib import Path

from handoff.system import dirs, files


def identity() -> str:
    """Tells two accounts apart, even behind one address."""
    path = dirs.state() / "identity"
    if not path.exists():
        files.write(path, os.urandom(8).hex())
    return path.read_text()


def boot() -> str:
    """Changes with every start of the machine."""
    if sys.platform == "linux":
        return Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    return subprocess.run(["/usr/sbin/sysctl", "-n", "kern.bootsessionuuid"], capture_output=True, text=True).stdout


def description() -> str:
    return f"{os.uname().sysname} {os.uname().machine}"


def git_version() -> str:
    if not shutil.which("git"):
        return ""
    return (
        subprocess.run(["git", "--version"], capture_output=True, text=True).stdout.removeprefix("git version ").strip()
    )


def free_bytes() -> int:
    return min(shutil.disk_usage(folder).free for folder in (dirs.state(), dirs.private(dirs.worktrees(""))))
