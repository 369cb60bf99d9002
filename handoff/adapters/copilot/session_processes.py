"""Which process of Copilot CLI has which session open. Its files outlive a crash, and a pid may be another's by now."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from handoff.adapters.copilot.program import CopilotProgram
from handoff.system import birth, processes

_SHOWS = re.compile(rb"Registering foreground session: ([\w-]+)")


def _wrote(program: CopilotProgram, pid: int, path: Path) -> bool:
    """Return whether the process with this pid is the one that wrote the file. Raise OSError if there is none.

    It is judged by its name too, since setting the clock moves the time of its start.
    """
    os.kill(pid, 0)
    began = birth.started(pid)
    if began and began < path.stat().st_mtime + 1:
        return True
    process = processes.find(pid)
    return process is not None and program.runs_sessions(process)


def locking(program: CopilotProgram, id: str = "*") -> Iterator[tuple[str, int]]:
    """Yield each session with the process that has locked it, which a process does as it first writes to it."""
    for lock in program.sessions.glob(f"{id}/inuse.*.lock"):
        with suppress(OSError, ValueError):
            pid = int(lock.name.split(".")[1])
            if _wrote(program, pid, lock):
                yield lock.parent.name, pid


def showing(program: CopilotProgram) -> Iterator[tuple[str, int]]:
    """Yield each session that a running process has shown, with that process, the latest last.

    Only the process's log tells of a session that was resumed and has had no prompt yet.
    """
    for log in program.home.glob("logs/process-*.log"):
        with suppress(OSError, ValueError):
            pid = int(log.stem.rpartition("-")[2])
            if _wrote(program, pid, log):
                yield from ((id.decode(), pid) for id in _SHOWS.findall(log.read_bytes()))
