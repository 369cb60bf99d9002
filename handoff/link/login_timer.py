"""The small process that ends a shared login: some minutes after its last use, or as soon as the laptop has slept."""

from __future__ import annotations

import os
import subprocess
import time
from contextlib import suppress
from pathlib import Path

from handoff.link import ssh
from handoff.system import retry, sockets
from handoff.system.birth import birth
from handoff.system.clock import Clock

OPEN_SECONDS = 600
_TICK_SECONDS = 0.5
# A tick that takes this long has been slept through.
_SLEEP_SECONDS = 8


def main(socket: str, opener: str, *locks: str) -> None:
    """Wait while the process `opener` logs in, and then watch the connection. The locks are held until it is open."""
    path = Path(socket)
    retry.until(lambda: sockets.is_listening(path) or birth(int(opener)) is None, OPEN_SECONDS, 0.05)
    for lock in locks:
        os.close(int(lock))
    with suppress(FileNotFoundError):
        if request := watch(path, time):
            tell(path, request)


def watch(socket: Path, clock: Clock) -> str | None:
    """Wait until the connection should end, and return what to tell it. Return None if it has ended by itself."""
    while sockets.is_listening(socket):
        before = clock.time()
        if before > socket.stat().st_mtime + OPEN_SECONDS:
            # It takes no further command, and ends with the last of those that it carries.
            return "stop"
        clock.sleep(_TICK_SECONDS)
        if clock.time() > before + _SLEEP_SECONDS:
            return "exit"
    return None


def tell(socket: Path, request: str) -> None:
    """Send a control command to the connection behind this socket, if there is one."""
    if sockets.is_listening(socket):
        subprocess.run(ssh.at_socket(socket, "-O", request), stdin=subprocess.DEVNULL, capture_output=True)
