"""Sharing one SSH connection among the commands of some minutes.

It is a ControlMaster of handoff's own, with the pinned host key. The user's own ControlMaster will not do: it skips the
pin, and may forward an agent. Behind a tunnel it carries nothing by itself, and each use of it is challenged.
"""

from __future__ import annotations

import os
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from handoff.core.errors import Failure
from handoff.link import login_timer, ssh
from handoff.sessions import caller
from handoff.store.workstations import Workstation
from handoff.system import build, files, processes, sockets


def can_ask(workstation: Workstation) -> bool:
    """Return whether the workstation wants a second factor, and there is a terminal for the user to answer in."""
    return bool(workstation.asks and sys.stdin and sys.stdin.isatty())


def is_open(workstation: Workstation) -> bool:
    """Return whether the workstation has a shared connection now. Its other end may be gone."""
    return sockets.is_listening(ssh.socket_path(workstation))


def ensure(workstation: Workstation) -> None:
    """Open the shared connection if the workstation wants a second factor and the user can be asked.

    If that fails, so does the next login, which says why.
    """
    if can_ask(workstation) and not is_open(workstation):
        ssh.socket_path(workstation).unlink(missing_ok=True)
        options = ("-N", "-oControlMaster=yes", f"-oControlPersist={login_timer.OPEN_SECONDS}", "-f")
        with suppress(Failure):
            subprocess.run(ssh.login(workstation, *options, prompts=True), stdout=subprocess.DEVNULL)
        if is_open(workstation):
            _start_timer(workstation, os.getpid(), [])


def begin(workstation: Workstation, complaints: IO[bytes]) -> subprocess.Popen[bytes] | None:
    """Begin to open the shared connection with no question, and return its `ssh`.

    Return None if it is open, or if another process is opening it.
    """
    socket = ssh.socket_path(workstation)
    _retire_if_outdated(workstation)
    if is_open(workstation) or (lock := files.claim(socket.with_suffix(".lock"), seconds=0)) is None:
        return None
    try:
        if is_open(workstation):
            return None
        os.utime(lock)
        socket.unlink(missing_ok=True)
        # ControlPersist would end it by itself, but throws away what a ProxyCommand or a jump host says.
        master = subprocess.Popen(
            ssh.login(workstation, "-N", "-oControlMaster=yes"),
            env=caller.outside_session(),
            cwd="/",
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=complaints,
            start_new_session=True,
        )
        _start_timer(workstation, master.pid, [lock])
        return master
    finally:
        os.close(lock)


def _retire_if_outdated(workstation: Workstation) -> None:
    """Take no further command over a connection that is older than ~/.ssh/config, unless a new one would ask."""
    socket = ssh.socket_path(workstation)
    with suppress(FileNotFoundError):
        # The lock's mtime is when the login began.
        began = socket.with_suffix(".lock").stat().st_mtime
        if not workstation.asks and began < (Path.home() / ".ssh/config").stat().st_mtime <= time.time():
            login_timer.tell(socket, "stop")


def _start_timer(workstation: Workstation, opener: int, locks: list[int]) -> None:
    command = build.role_command("timer", str(ssh.socket_path(workstation)), str(opener), *map(str, locks))
    processes.detach(command, caller.outside_session(), descriptors=locks)


def keep_open(workstation: Workstation) -> None:
    """Note a use of the shared connection, from which its time counts anew."""
    with suppress(OSError):
        os.utime(ssh.socket_path(workstation))


def close(workstation: Workstation) -> None:
    """Close the shared connection, if there is one."""
    login_timer.tell(ssh.socket_path(workstation), "exit")


@contextmanager
def closed_if_challenge_fails(workstation: Workstation) -> Iterator[None]:
    """Run a tunnel's challenge. A shared connection to another machine would keep every login from the right one."""
    try:
        yield
    except Failure as failure:
        if failure.notice.code == "challenge_failed":
            close(workstation)
        raise
