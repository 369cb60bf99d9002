"""Telling the workstation's own SSH agent from one that a login has forwarded.

A forwarded agent holds the keys of another machine, and goes away with that login. A session may use neither.
"""

from __future__ import annotations

import os
import re
import socket
import struct
import sys

from handoff.system.process_table import table

SOCKET = "SSH_AUTH_SOCK"
# The programs that listen for a forwarded agent.
_FORWARDERS = re.compile(r"sshd|dropbear|tailscaled|teleport|coder\b|devpod|wezterm-mux|etterminal")
# The names that they and editors give its socket. OpenSSH before 10.1 names it like that of an ssh-agent.
_FORWARDED_PATH = re.compile(r"/(auth-agent\d+|dropbear-\w+|teleport-\d+)/|/vscode-ssh-auth-|/s\.\w+\.sshd\.\w+$")
# From a Mac's sys/un.h.
_SOL_LOCAL = 0
_LOCAL_PEERPID = 2


def only_own(environment: dict[str, str]) -> dict[str, str]:
    """Return the environment without SSH_AUTH_SOCK, unless that leads to an agent of this machine.

    Links are resolved, since a later login may point one such as ~/.ssh/ssh_auth_sock at its forwarded agent.
    """
    rest = {name: value for name, value in environment.items() if name != SOCKET}
    if not environment.get(SOCKET):
        return rest
    path = os.path.realpath(environment[SOCKET])
    return rest | {SOCKET: path} if _is_own(path) else rest


def _is_own(path: str) -> bool:
    if _FORWARDED_PATH.search(path):
        return False
    try:
        pid = _listener(path)
    except OSError:
        # Where nothing listens now, a forwarded agent may later.
        return False
    # An ssh-agent's first process, which made the socket, has ended and so has no name.
    program = "".join(table().argv(pid)[:1]).partition(": ")[0]
    return not _FORWARDERS.match(os.path.basename(program))


def _listener(path: str) -> int:
    """Return the process that listens on a socket. Nothing is sent to it."""
    with socket.socket(socket.AF_UNIX) as connection:
        connection.settimeout(1)
        connection.connect(path)
        if sys.platform == "darwin":
            return connection.getsockopt(_SOL_LOCAL, _LOCAL_PEERPID)
        credentials = connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, struct.calcsize("3i"))
        return int(struct.unpack("3i", credentials)[0])
