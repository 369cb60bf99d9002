"""Asking whether a process has a file open."""

from __future__ import annotations

import os
import subprocess
import sys
from contextlib import suppress
from pathlib import Path


def has_open(pid: int, path: Path) -> bool:
    """Return whether the process has this file open. What cannot be read counts as no."""
    with suppress(OSError):
        if sys.platform != "linux":
            command = ["/usr/sbin/lsof", "-t", "-a", "-p", str(pid), "--", str(path)]
            return bool(subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True).stdout.strip())
        wanted = os.path.realpath(path)
        for descriptor in Path(f"/proc/{pid}/fd").iterdir():
            with suppress(OSError):
                if os.readlink(descriptor) == wanted:
                    return True
    return False
