"""For a workstation that asks for a second factor: one pinned connection of our own, which later logins share.

The user's own ControlMaster will not do. It skips the pin, and may forward an agent.
"""

from __future__ import annotations

import subprocess
import sys

from handoff.link import ssh
from handoff.store.workstations import Workstation

# After its last use.
_OPEN_SECONDS = 600


def ensure(workstation: Workstation) -> None:
    """In a terminal, let the user answer. If that fails, so does the next login, which says why."""
    if workstation.asks and sys.stdin and sys.stdin.isatty() and not _order(workstation, "check"):
        ssh.socket_path(workstation).unlink(missing_ok=True)
        options = ("-N", "-oControlMaster=yes", f"-oControlPersist={_OPEN_SECONDS}", "-f")
        subprocess.run(ssh.pinned(workstation, *options, prompts=True), stdout=subprocess.DEVNULL)


def close(workstation: Workstation) -> None:
    if workstation.asks:
        _order(workstation, "exit")


def _order(workstation: Workstation, order: str) -> bool:
    command = ssh.pinned(workstation, "-O", order)
    return subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True).returncode == 0
