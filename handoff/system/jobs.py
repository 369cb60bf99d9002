"""Finding the processes that a session's tools have left running, also where their environment cannot be read.

A tool's processes inherit a variable that names the session. But macOS hides the environment of its own programs, such
as /bin/zsh and /bin/sleep, and `env -i` clears it. Those are found by their parent, process group and folder.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Iterable
from pathlib import Path

from handoff.system import processes
from handoff.system.processes import Process


def is_hidden(process: Process) -> bool:
    """Return whether the process shows no environment that it could have inherited."""
    return "HOME" not in process.environment()


def with_relatives(jobs: Iterable[int], spared: Collection[int]) -> set[int]:
    """Return these processes with their descendants and the other members of their process groups.

    The `spared` processes, such as the agent, are left out. Nor is a group followed that another process leads.
    """
    family = set(jobs) - set(spared)
    if not family:
        return family
    everyone = {process: _id_of(os.getpgid, process.pid) for process in processes.own()}
    spared_groups = {_id_of(os.getpgid, pid) for pid in (*spared, os.getpid())} | {0}
    alive = {process.pid for process in everyone}
    while True:
        groups = {group for process, group in everyone.items() if process.pid in family}
        groups -= spared_groups | (alive - family)
        related = {process.pid for process, group in everyone.items() if process.parent in family or group in groups}
        new = related - family - set(spared)
        if not new:
            return family
        family |= new


def hidden_commands(agents: Collection[int], folder: Path | None) -> set[int]:
    """Return the hidden children of these agents that are tools' commands. Given a folder, only those that run in it.

    An agent gives each command a process group of its own, so as to end it whole. Its helpers get none.
    """
    children = [process for process in processes.own() if process.parent in agents] if agents else []
    return {
        child.pid
        for child in children
        if _id_of(os.getpgid, child.pid) == child.pid and is_hidden(child) and (not folder or _runs_in(child, folder))
    }


def hidden_orphans(folder: Path, agents: Collection[int]) -> set[int]:
    """Return the hidden processes in the folder whose shell has ended, and that belong to no terminal of the user's."""
    everyone = processes.own()
    alive = {process.pid for process in everyone}
    agents_sessions = {_id_of(os.getsid, pid) for pid in agents}

    def is_orphan(process: Process) -> bool:
        session = _id_of(os.getsid, process.pid)
        if session == process.pid:
            return process.parent <= 1
        has_lost_its_shell = _id_of(os.getpgid, process.pid) not in alive
        return has_lost_its_shell and (session not in alive or session in agents_sessions)

    return {
        process.pid for process in everyone if is_orphan(process) and _runs_in(process, folder) and is_hidden(process)
    }


def _runs_in(process: Process, folder: Path) -> bool:
    return Path(process.cwd()).is_relative_to(folder)


def _id_of(ask: Callable[[int], int], pid: int) -> int:
    """Return the process's group or session, or 0 if it has ended."""
    try:
        return ask(pid)
    except OSError:
        return 0
