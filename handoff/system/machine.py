"""Facts about this machine."""

from __future__ import annotations

import os
import shutil
import subprocess

from handoff.system import dirs, files


def identity() -> str:
    """Tells two accounts apart, even behind one address."""
    path = dirs.state() / "identity"
    if not path.exists():
        files.write(path, os.urandom(8).hex())
    return path.read_text()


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
