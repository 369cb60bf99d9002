"""Sharing one SSH connection among all logins to a workstation that asks for a second factor.

It is a ControlMaster of handoff's own, with the pinned host key. The user's own ControlMaster will not do: it skips the
pin, and may forward an agent.
"""

from __future__ import annotations

import subprocess
import sys

from handoff.link import ssh
from handoff.store.workstations import Workstation

# How long the connection stays open after its last use.
_OPEN_SECONDS = 600


def ensure(workstation: Workstation) -> None:
    """Open the shared connection if the workstation needs one and there is a terminal for the user to answer in.

    If that fails, so does the next login, which says why.
    """
    if workstation.asks and sys.stdin and sys.stdin.isatty() and not _control(workstation, "check"):
        ssh.socket_path(workstation).unlink(missing_ok=True)
        options = ("-N", "-oControlMaster=yes", f"-oControlPersist={_OPEN_SECONDS}", "-f")
        subprocess.run(ssh.pinned(workstation, *options, prompts=True), stdout=subprocess.DEVNULL)


def close(workstation: Workstation) -> None:
    """Close the shared connection, if there is one."""
    if workstation.asks:
        _control(workstation, "exit")


def _control(workstation: Workstation, request: str) -> bool:
    """Send a control command to the shared connection, and return whether it worked."""
    command = ssh.pinned(workstation, "-O", request)
    return subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True).returncode == 0
