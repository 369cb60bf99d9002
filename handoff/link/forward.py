"""`handoff forward`: making a port of the workstation reachable on this machine's loopback."""

from __future__ import annotations

import subprocess
from collections.abc import Callable
from pathlib import Path

from handoff.core.errors import Failure, LinkLost
from handoff.link import ssh
from handoff.link.connection import Connection
from handoff.store.workstations import Workstation


def run(workstation: Workstation, connection: Connection, local: int, port: int, ready: Callable[[], None]) -> None:
    """Forward the `local` port to the workstation's `port`, until the link or this process ends.

    `ready` is called once the port listens. A plain `-L` would need the user's own forwardings let through too, so the
    port is added to a connection that has none.
    """
    _add(connection.socket, local, port)
    ready()
    connection.process.wait()
    raise LinkLost("link_lost", f"The link to {workstation.name} was cut.", "Run `handoff forward` again.")


def _add(socket: Path, local: int, port: int) -> None:
    """Ask the connection behind this control socket to forward the port."""
    order = ssh.at_socket(socket, "-O", "forward", "-L", f"127.0.0.1:{local}:localhost:{port}")
    if subprocess.run(order, stdin=subprocess.DEVNULL, capture_output=True).returncode:
        other = local + 1 if 1024 <= local < 65535 else 8080
        message = f"Port {local} is in use on this machine, or is only for root."
        raise Failure("port_taken", message, f"Name another in front, as in `handoff forward {other}:{port}`.")
