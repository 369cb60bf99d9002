"""Finding, starting and ending this user's processes."""

from __future__ import annotations

import os
import signal
import subprocess
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from handoff.system import birth, deadlines
from handoff.system.files import private_opener
from handoff.system.process_table import options, table

Selection = Callable[[], set[int]]


@dataclass(frozen=True)
class Process:
    """One of this user's processes. What cannot be read of it is empty."""

    pid: int
    parent: int

    @cached_property
    def argv(self) -> list[str]:
        """Its command line."""
        return table().argv(self.pid) or [""]

    def options(self) -> list[str]:
        """Return its arguments, without the program and any interpreter."""
        return options(self.argv)

    def environment(self) -> dict[str, str]:
        """Return the variables that it was started with."""
        return table().environment(self.pid)

    def cwd(self) -> str:
        """Return its current folder."""
        return table().cwd(self.pid)


def find(pid: int) -> Process | None:
    """Return the process with this pid, if it runs."""
    return next((Process(*each) for each in table().parents([pid]).items()), None)


def own() -> list[Process]:
    """List all of this user's processes."""
    return [Process(*each) for each in table().parents().items()]


def marked(variable: str, value: str) -> list[Process]:
    """List the processes that inherited the variable, wherever they have moved in the tree since."""
    return [process for process in own() if process.environment().get(variable) == value]


def descendants(pids: Iterable[int]) -> list[Process]:
    """List the children of these processes, their children, and so on."""
    everyone = own()
    parents = set(pids)
    found: list[Process] = []
    while children := [process for process in everyone if process.parent in parents]:
        found += children
        parents = {child.pid for child in children}
    return found


def with_descendants(pids: set[int]) -> set[int]:
    """Return these processes and all that they have started."""
    return pids | {child.pid for child in descendants(pids)} if pids else set()


def ancestors() -> list[int]:
    """List this process's parents, nearest first."""
    chain = [os.getppid()]
    while (process := find(chain[-1])) and process.parent > 1:
        chain.append(process.parent)
    return chain


def end(select: Selection, grace: float = 2.0) -> bool:
    """End the processes that `select` returns, and return whether all are gone.

    It is asked until it returns none, since a dying process may still fork. After `grace` seconds they are killed.
    """
    started = time.monotonic()
    # The start time of each process that has been signalled.
    asked: dict[int, str | None] = {}

    def remaining() -> set[int]:
        still_dying = {pid for pid, born in asked.items() if born and birth.birth(pid) == born}
        return (select() | still_dying) - {os.getpid()}

    while pids := remaining():
        waited = time.monotonic() - started
        if waited > grace + 10:
            return False
        for pid in pids:
            if waited > grace or pid not in asked:
                asked[pid] = birth.birth(pid)
                with suppress(ProcessLookupError, PermissionError):
                    os.kill(pid, signal.SIGKILL if waited > grace else signal.SIGTERM)
        time.sleep(0.02)
    return True


def run(
    argv: Sequence[str], timeout: float, feed: bytes | None = None, **options: Any
) -> subprocess.CompletedProcess[Any]:
    """Run a program as `subprocess.run` would, but end it as soon as the deadline in force passes."""
    pipes: dict[str, Any] = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    pipes["stdin"] = subprocess.DEVNULL if feed is None else subprocess.PIPE
    with subprocess.Popen(argv, **pipes | options) as process:
        end_time = time.monotonic() + timeout
        try:
            # In short waits: a child of the program's may hold its output open after it has been killed.
            while time.monotonic() < end_time:
                deadlines.current().check()
                with suppress(subprocess.TimeoutExpired):
                    output, errors = process.communicate(feed, timeout=0.1)
                    return subprocess.CompletedProcess(argv, process.returncode, output, errors)
                feed = None
            raise subprocess.TimeoutExpired(argv, timeout)
        finally:
            process.kill()


def detach(
    argv: Sequence[str],
    environment: Mapping[str, str] | None = None,
    log: Path | None = None,
    descriptors: Sequence[int] = (),
    through: Sequence[str] = (),
) -> None:
    """Start a program that is no child of ours and has no terminal, so that nothing done to us reaches it.

    `through` is a wrapper, which has done its work by the time that this returns.
    """
    with open(log or os.devnull, "ab", opener=private_opener) as output:
        subprocess.run(
            [*through, "/bin/sh", "-c", '"$@" &', "sh", *argv],
            env=environment,
            cwd="/",
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            pass_fds=descriptors,
            start_new_session=True,
            check=True,
        )
