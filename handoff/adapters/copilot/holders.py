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
    """By its name too, since setting the clock moves the time of its start."""
    os.kill(pid, 0)
    if (began := birth.started(pid)) and began < path.stat().st_mtime + 1:
        return True
    return (process := processes.find(pid)) is not None and program.runs_sessions(process)


def locking(program: CopilotProgram, id: str = "*") -> Iterator[tuple[str, int]]:
    """Each session with its process, which locks it as it first writes to it."""
    for lock in program.sessions.glob(f"{id}/inuse.*.lock"):
        with suppress(OSError, ValueError):
            if _wrote(program, pid := int(lock.name.split(".")[1]), lock):
                yield lock.parent.name, pid


def showing(program: CopilotProgram) -> Iterator[tuple[str, int]]:
    """Of a session that was resumed and has had no prompt yet, only the process's log tells. The latest last."""
    for log in program.home.glob("logs/process-*.log"):
        with suppress(OSError, ValueError):
            if _wrote(program, pid := int(log.stem.rpartition("-")[2]), log):
                yield from ((id.decode(), pid) for id in _SHOWS.findall(log.read_bytes()))
