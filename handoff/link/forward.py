"""`handoff forward`: making a port of the workstation reachable on this machine's loopback."""

from __future__ import annotations

import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from handoff.core.errors import Failure, LinkLost
from handoff.link import ssh
from handoff.store.workstations import Workstation
from handoff.system import dirs, retry


def run(workstation: Workstation, local: int, port: int, ready: Callable[[], None]) -> None:
    """Forward the `local` port to the workstation's `port`, until the link or this process ends.

    `ready` is called once the port listens. A plain `-L` would need the user's own forwardings let through too, so the
    port is added to a connection that has none.
    """
    with tempfile.TemporaryDirectory(dir=dirs.runtime()) as folder, tempfile.TemporaryFile() as errors:
        socket = Path(folder, "s")
        options = ("-T", "-oControlMaster=yes", f"-oControlPath={str(socket).replace('%', '%%')}")
        # It waits on a pipe that ends with this process, however that ends.
        command = [*ssh.pinned(workstation, *options, prompts=workstation.asks and sys.stdin.isatty()), "exec cat"]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, stderr=errors) as master:
            try:
                retry.until(lambda: socket.exists() or master.poll() is not None, 600, 0.05)
                if not socket.exists():
                    raise ssh.failure(workstation, os.pread(errors.fileno(), 4000, 0))
                _add(socket, local, port)
                ready()
                master.wait()
            finally:
                master.terminate()
    raise LinkLost("link_lost", f"The link to {workstation.name} was cut.", "Run `handoff forward` again.")


def _add(socket: Path, local: int, port: int) -> None:
    """Ask the connection behind this control socket to forward the port."""
    order = ["ssh", "-F", os.devnull, "-S", str(socket), "-O", "forward", "-L", f"127.0.0.1:{local}:localhost:{port}"]
    if subprocess.run([*order, "workstation"], stdin=subprocess.DEVNULL, capture_output=True).returncode:
        other = local + 1 if 1024 <= local < 65535 else 8080
        message = f"Port {local} is in use on this machine, or is only for root."
        raise Failure("port_taken", message, f"Name another in front, as in `handoff forward {other}:{port}`.")
