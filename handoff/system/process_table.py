"""This user's processes, as the system lists them.

A laptop has psutil. A workstation gets no compiled library, and reads /proc, or on a Mac asks `ps` and sysctl.
"""

from __future__ import annotations

import ctypes
import functools
import importlib.util
import os
import subprocess
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

from handoff.system import birth

T = TypeVar("T")
# From a Mac's sys/sysctl.h and sys/proc_info.h.
_CTL_KERN = 1
_KERN_PROCARGS2 = 49
_PROC_PIDVNODEPATHINFO = 9
_VNODE_PATHS_SIZE = 2352
_CWD_OFFSET = 152


class Table(ABC):
    """One way to read processes. What cannot be read, as of a process that has just ended, is empty."""

    @abstractmethod
    def parents(self, pids: list[int] | None = None) -> dict[int, int]:
        """Return the parent of each of these processes, or of all of this user's. Zombies are left out."""

    @abstractmethod
    def argv(self, pid: int) -> list[str]:
        """Return the process's command line."""

    @abstractmethod
    def environment(self, pid: int) -> dict[str, str]:
        """Return the environment with which the process started."""

    @abstractmethod
    def cwd(self, pid: int) -> str:
        """Return the process's working folder."""


class Psutil(Table):
    """Reads processes through psutil, which the laptop has."""

    def __init__(self) -> None:
        # A workstation has no psutil, and a hook may load no library.
        import psutil

        self._psutil = psutil

    def _ask(self, pid: int, question: Callable[[Any], T], empty: T) -> T:
        """Return what `question` reads of the process, or `empty` if it cannot be read."""
        with suppress(self._psutil.Error, OSError):
            return question(self._psutil.Process(pid))
        return empty

    def parents(self, pids: list[int] | None = None) -> dict[int, int]:
        def parent(process: Any) -> int | None:
            with process.oneshot():
                wanted = process.status() != self._psutil.STATUS_ZOMBIE and (pids or process.uids().real == os.getuid())
                return int(process.ppid()) if wanted else None

        parents = {pid: self._ask(pid, parent, None) for pid in pids or self._psutil.pids()}
        return {pid: parent for pid, parent in parents.items() if parent is not None}

    def argv(self, pid: int) -> list[str]:
        return self._ask(pid, lambda process: list(process.cmdline()), [])

    def environment(self, pid: int) -> dict[str, str]:
        return self._ask(pid, lambda process: dict(process.environ()), {})

    def cwd(self, pid: int) -> str:
        return self._ask(pid, lambda process: str(process.cwd()), "")


class Proc(Table):
    """Reads processes from Linux's /proc."""

    def parents(self, pids: list[int] | None = None) -> dict[int, int]:
        stats = {pid: birth.stat(pid) for pid in pids or self._own()}
        return {pid: int(fields[1]) for pid, fields in stats.items() if fields and fields[0] not in "ZX"}

    def _own(self) -> list[int]:
        pids = []
        for entry in os.scandir("/proc"):
            with suppress(OSError):
                if entry.name.isdigit() and entry.stat().st_uid == os.getuid():
                    pids.append(int(entry.name))
        return pids

    def _words(self, pid: int, name: str) -> list[str]:
        with suppress(OSError):
            return os.fsdecode(Path(f"/proc/{pid}/{name}").read_bytes()).rstrip("\0").split("\0")
        return []

    def argv(self, pid: int) -> list[str]:
        return self._words(pid, "cmdline")

    def environment(self, pid: int) -> dict[str, str]:
        return _variables(self._words(pid, "environ"))

    def cwd(self, pid: int) -> str:
        with suppress(OSError):
            return os.readlink(f"/proc/{pid}/cwd")
        return ""


class Darwin(Table):
    """Reads processes on a Mac, through `ps` and system calls."""

    def parents(self, pids: list[int] | None = None) -> dict[int, int]:
        chosen = ["-p", ",".join(map(str, pids))] if pids else ["-x", "-U", str(os.getuid())]
        command = ["ps", "-o", "stat=,pid=,ppid=", *chosen]
        with subprocess.Popen(command, env={"PATH": os.defpath}, stdout=subprocess.PIPE, text=True) as ps:
            rows = [line.split() for line in ps.communicate()[0].splitlines()]
        # `ps` lists itself as our child, so whoever waits for all children to end would wait for ever.
        return {int(pid): int(parent) for stat, pid, parent in rows if stat[0] != "Z" and int(pid) != ps.pid}

    def argv(self, pid: int) -> list[str]:
        return parse_procargs(_procargs(pid))[0]

    def environment(self, pid: int) -> dict[str, str]:
        return parse_procargs(_procargs(pid))[1]

    def cwd(self, pid: int) -> str:
        return os.fsdecode(_vnode_paths(pid)[_CWD_OFFSET:].partition(b"\0")[0])


def _vnode_paths(pid: int) -> bytes:
    """Return a Mac's `struct proc_vnodepathinfo` for the process, or nothing if it cannot be read."""
    buffer = ctypes.create_string_buffer(_VNODE_PATHS_SIZE)
    size = ctypes.CDLL(None).proc_pidinfo(pid, _PROC_PIDVNODEPATHINFO, ctypes.c_uint64(0), buffer, len(buffer))
    return buffer.raw if size == len(buffer) else b""


def _procargs(pid: int) -> bytes:
    """Return a Mac's KERN_PROCARGS2 for the process, or nothing if it cannot be read."""
    name = (ctypes.c_int * 3)(_CTL_KERN, _KERN_PROCARGS2, pid)
    buffer = ctypes.create_string_buffer(os.sysconf("SC_ARG_MAX"))
    size = ctypes.c_size_t(len(buffer))
    failed = ctypes.CDLL(None).sysctl(name, 3, buffer, ctypes.byref(size), None, ctypes.c_size_t(0))
    return b"" if failed else buffer[: size.value]  # type: ignore[return-value]


def parse_procargs(data: bytes) -> tuple[list[str], dict[str, str]]:
    """Return the arguments and the environment in a Mac's KERN_PROCARGS2.

    It holds a count, the program's path, padding, the arguments and the environment. A process that has set a new title
    leaves more padding.
    """
    count = int.from_bytes(data[:4], sys.byteorder)
    words = os.fsdecode(data[4:].partition(b"\0")[2].lstrip(b"\0")).split("\0")
    return words[:count], _variables(words[count:])


def _variables(pairs: list[str]) -> dict[str, str]:
    return dict(pair.split("=", 1) for pair in pairs if "=" in pair)


def native() -> Table:
    """Return the table that needs no library, as a hook must use."""
    return Proc() if sys.platform == "linux" else Darwin()


@functools.cache
def table() -> Table:
    """Return the best table that this machine has."""
    return Psutil() if importlib.util.find_spec("psutil") else native()


def options(argv: list[str]) -> list[str]:
    """Return the arguments that the program can take for flags: those before any `--`."""
    end = argv.index("--") if "--" in argv else len(argv)
    return argv[1:end]
