"""This user's processes, from /proc on Linux and from `ps` on macOS.

The workstation has no pip and may have another CPU, so a compiled library cannot be sent there.
"""

from __future__ import annotations

import os
import re
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from handoff.system import birth
from handoff.system.files import private_opener

LINUX = sys.platform == "linux"
Selection = Callable[[], set[int]]


@dataclass(frozen=True)
class Process:
    pid: int
    parent: int
    argv: list[str]

    def environment(self) -> dict[str, str]:
        if LINUX:
            pairs = _proc(self.pid, "environ")
        else:
            pairs = re.split(r" (?=\w+=)", birth.ps("-Eww", "-o", "command=", "-p", str(self.pid)).strip())[1:]
        return dict(pair.split("=", 1) for pair in pairs if "=" in pair)

    def cwd(self) -> str:
        with suppress(OSError):
            if LINUX:
                return os.readlink(f"/proc/{self.pid}/cwd")
            command = ["lsof", "-a", "-d", "cwd", "-Fn", "-p", str(self.pid)]
            return subprocess.run(command, capture_output=True, text=True).stdout.rpartition("\nn")[2].rstrip("\n")
        return ""


def _proc(pid: int, name: str) -> list[str]:
    try:
        return os.fsdecode(Path(f"/proc/{pid}/{name}").read_bytes()).rstrip("\0").split("\0")
    except OSError:
        return [""]


def find(pid: int) -> Process | None:
    if not LINUX:
        return next(iter(_listed("-p", str(pid))), None)
    fields = birth.stat(pid)
    return Process(pid, int(fields[1]), _proc(pid, "cmdline")) if fields and fields[0] not in "ZX" else None


def _listed(*selection: str) -> list[Process]:
    rows = [line.split() for line in birth.ps("-ww", "-o", "stat=,pid=,ppid=,command=", *selection).splitlines()]
    return [Process(int(row[1]), int(row[2]), row[3:]) for row in rows if len(row) > 3 and row[0][0] != "Z"]


def own() -> list[Process]:
    if not LINUX:
        return _listed("-x", "-U", str(os.getuid()))
    found = []
    for entry in os.scandir("/proc"):
        with suppress(OSError):
            if entry.name.isdigit() and entry.stat().st_uid == os.getuid() and (process := find(int(entry.name))):
                found.append(process)
    return found


def marked(variable: str, value: str) -> list[Process]:
    """Processes that inherited the variable, wherever they have moved in the tree since."""
    if LINUX:
        return [process for process in own() if process.environment().get(variable) == value]
    return [Process(p.pid, p.parent, p.argv[:4]) for p in _listed("-xE") if f"{variable}={value}" in p.argv]


def descendants(pids: Iterable[int]) -> list[Process]:
    everyone, parents = own(), set(pids)
    found: list[Process] = []
    while children := [process for process in everyone if process.parent in parents]:
        found += children
        parents = {child.pid for child in children}
    return found


def ancestors() -> list[int]:
    """This process's parents, nearest first."""
    chain = [os.getppid()]
    while (process := find(chain[-1])) and process.parent > 1:
        chain.append(process.parent)
    return chain


def end(select: Selection, grace: float = 2.0) -> bool:
    """End what `select` gives, until it gives nothing: a dying process may still fork. False if some survive."""
    started = time.monotonic()
    asked: dict[int, str | None] = {}
    while pids := (select() | {pid for pid, born in asked.items() if born and birth.birth(pid) == born}) - {
        os.getpid()
    }:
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


def detach(
    argv: Sequence[str],
    environment: Mapping[str, str] | None = None,
    log: Path | None = None,
    descriptors: Sequence[int] = (),
) -> None:
    """Start a program that is no child of ours and has no terminal, so that nothing done to us reaches it."""
    with open(log or os.devnull, "ab", opener=private_opener) as output:
        subprocess.run(
            ["/bin/sh", "-c", '"$@" &', "sh", *argv],
            env=environment,
            cwd="/",
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            pass_fds=descriptors,
            start_new_session=True,
            check=True,
        )
