"""Sharing one SSH connection among all logins to a workstation that asks for a second factor.

It is a ControlMaster of handoff's own, with the pinned host key. The user's own ControlMaster will not do: it skips the
pin, and may forward an agent. Behind a tunnel it carries nothing by itself, and each use of it is challenged.
"""

from __future__ import annotations

import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from handoff.core.errors import Failure
from handoff.link import ssh
from handoff.store.workstations import Workstation

# How long the connection stays open after its last use.
_OPEN_SECONDS = 600


def can_ask(workstation: Workstation) -> bool:
    """Return whether the workstation wants a second factor, and there is a terminal for the user to answer in."""
    return bool(workstation.asks and sys.stdin and sys.stdin.isatty())


def is_open(workstation: Workstation) -> bool:
    """Return whether the workstation has a shared connection now."""
    return workstation.asks and _control(workstation, "check")


def ensure(workstation: Workstation) -> None:
    """Open the shared connection if the workstation needs one and the user can be asked.

    If that fails, so does the next login, which says why.
    """
    if can_ask(workstation) and not is_open(workstation):
        ssh.socket_path(workstation).unlink(missing_ok=True)
        options = ("-N", "-oControlMaster=yes", f"-oControlPersist={_OPEN_SECONDS}", "-f")
        with suppress(Failure):
            subprocess.run(ssh.login(workstation, *options, prompts=True), stdout=subprocess.DEVNULL)


def close(workstation: Workstation) -> None:
    """Close the shared connection, if there is one."""
    if workstation.asks:
        _control(workstation, "exit")


@contextmanager
def closed_if_challenge_fails(workstation: Workstation) -> Iterator[None]:
    """Run a tunnel's challenge. A shared connection to another machine would keep every login from the right one."""
    try:
        yield
    except Failure as failure:
        if failure.notice.code == "challenge_failed":
            close(workstation)
        raise


def _control(workstation: Workstation, request: str) -> bool:
    """Send a control command to the shared connection, and return whether it worked."""
    command = ssh.at_socket(ssh.socket_path(workstation), "-O", request)
    return subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True).returncode == 0
