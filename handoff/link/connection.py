"""Connections for what is not a link: a terminal, a forwarded port, or a stream of files.

These cannot answer a tunnel's challenge in their own stream. So the connection is opened first and challenged, and the
real work then runs over that same connection, through its control socket.
"""

from __future__ import annotations

import os
import subprocess
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from handoff.link import bootstrap, shared_login, ssh, tunnel
from handoff.store.workstations import Workstation
from handoff.system import dirs, processes, retry

# The user may be looking for a second factor.
_LOGIN_SECONDS = 600
_ANSWER_SECONDS = 60


@dataclass(frozen=True)
class Connection:
    """An `ssh` that has logged in, and its control socket."""

    process: subprocess.Popen[bytes]
    socket: Path


@contextmanager
def own(workstation: Workstation) -> Iterator[Connection]:
    """Log in, and yield a connection to a machine that has proved to be the workstation. It ends with the block."""
    with tempfile.TemporaryDirectory(dir=dirs.runtime()) as folder, tempfile.TemporaryFile() as errors:
        socket = Path(folder, "s")
        options = ("-T", "-oControlMaster=yes", f"-oControlPath={str(socket).replace('%', '%%')}")
        # It waits on a pipe that ends with this process, however that ends.
        command = [*ssh.login(workstation, *options, prompts=shared_login.can_ask(workstation)), "exec cat"]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, stderr=errors) as master:
            try:
                retry.until(lambda: socket.exists() or master.poll() is not None, _LOGIN_SECONDS, 0.05)
                if not socket.exists():
                    raise ssh.failure(workstation, os.pread(errors.fileno(), 4000, 0))
                if workstation.tunnel:
                    _challenge(workstation, socket)
                yield Connection(master, socket)
            finally:
                master.terminate()


@contextmanager
def command(
    workstation: Workstation, argv: list[str], terminal: bool = False, greeting: bytes = b""
) -> Iterator[list[str]]:
    """Yield the command that runs `argv` on the workstation, and that works until the block ends.

    It prints the `greeting` first.
    """
    remote = bootstrap.as_data(argv, greeting)
    shared_login.ensure(workstation)
    if not workstation.tunnel:
        yield ssh.command(workstation, remote, terminal)
    elif shared_login.is_open(workstation):
        # A race remains: were the shared login to end and be opened anew in the instant before the command starts,
        # the command would reach a machine that this process has not challenged.
        socket = ssh.socket_path(workstation)
        with shared_login.closed_if_challenge_fails(workstation):
            _challenge(workstation, socket)
        yield ssh.over_socket(socket, remote, terminal)
    else:
        with own(workstation) as connection:
            yield ssh.over_socket(connection.socket, remote, terminal)


def _challenge(workstation: Workstation, socket: Path) -> None:
    """Raise unless the machine behind this control socket has the workstation's secret."""
    challenge = tunnel.Challenge(workstation)
    try:
        asked = processes.run(ssh.over_socket(socket, bootstrap.REMOTE_COMMAND), _ANSWER_SECONDS, challenge.line())
    except subprocess.TimeoutExpired:
        raise ssh.failure(workstation, b"no answer") from None
    try:
        challenge.check(asked.stdout.splitlines())
    except EOFError:
        raise ssh.failure(workstation, asked.stderr, asked.returncode) from None
