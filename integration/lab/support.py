"""Small things that every part of the lab uses."""

from __future__ import annotations

import os
import shutil
import socket
import subprocess
import time
import unittest
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")
CHECKOUT = Path(__file__).resolve().parents[2]
TOOLS = CHECKOUT / ".tools"


def program(name: str) -> str:
    """Return the path of a program that the tests need. Raise if it is missing."""
    found = shutil.which(name, path=f"{TOOLS}/bin:{os.environ['PATH']}:/usr/sbin")
    if found is None:
        raise RuntimeError(f"{name} is missing: ./integration/check installs it")
    return found


def free_port() -> int:
    """Return a port on loopback that nothing listens on."""
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def listening(port: int) -> bool:
    """Return whether something listens on this port of loopback."""
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def until(condition: Callable[[], T], seconds: float = 60, explain: Callable[[], object] = str) -> T:
    """Wait until the condition gives something true, and return that. On a timeout, `explain` adds to the error."""
    asked = time.monotonic()
    deadline = asked + seconds
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {seconds} s\n{explain()}")
        # A condition that starts a program would otherwise take a whole core from what it waits for.
        time.sleep(min(1, max(0.05, 2 * (time.monotonic() - asked))))
        asked = time.monotonic()
    return result


def write(path: Path, text: str, mode: int | None = None) -> Path:
    """Write a file, creating its folders, and return its path."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    if mode:
        path.chmod(mode)
    return path


def newer_git() -> Path:
    """Return the folder of a git that can default to reftable. Debian 12's cannot."""
    for folder in (TOOLS / "git/bin", Path(program("git")).parent):
        if (folder / "git").exists():
            said = subprocess.run([folder / "git", "--version"], capture_output=True, text=True).stdout
            if [int(part) for part in said.split()[2].split(".")[:2]] >= [2, 47]:
                return folder
    if os.environ.get("CI"):
        raise RuntimeError("git 2.47 is missing: .ci/run installs it")
    raise unittest.SkipTest("needs git 2.47 or later")
