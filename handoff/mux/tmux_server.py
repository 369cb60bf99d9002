"""Reaching a tmux server through its socket, also after the socket has been deleted.

The socket lies in the temporary folder, which gets cleaned. The server and its panes then live on out of reach, until
SIGUSR1 has it make the socket again. So each server that holds a pane of ours is noted, with its process.
"""

from __future__ import annotations

import json
import os
import re
import signal
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from handoff.system import dirs, files, retry
from handoff.system.birth import birth

_SOCKET_SECONDS = 3
_DONE = "handoff: done"


def words(*commands: list[str]) -> list[str]:
    """Join several tmux commands into one list of arguments."""
    joined: list[str] = []
    for command in commands:
        if joined:
            joined.append(";")
        # An argument that ends in a semicolon would end the command.
        joined += [re.sub(";$", r"\\;", argument) for argument in command]
    return joined


@dataclass(frozen=True)
class Server:
    """The server that listens at a socket, if one does."""

    socket: str
    # The path of tmux.
    program: str | None

    def run(self, *commands: list[str]) -> tuple[str, str]:
        """Run commands. Return their output, and the error if they failed."""
        # Loading it is a tenth of the wait for a command such as `log`, which needs it on neither machine.
        import libtmux

        if not os.path.exists(self.socket):
            return "", "no server runs"
        # A hook of the user's that fails sets the status too. Only a failure of our own commands skips this last one.
        all_words = words(*commands, ["display-message", "-p", _DONE])
        result = libtmux.Server(socket_path=self.socket, tmux_bin=self.program).cmd("-u", *all_words)
        output, done, _ = "\n".join(result.stdout).rpartition(_DONE)
        if not done:
            return "", " ".join(result.stderr) or "its server has ended"
        return output.rstrip("\n"), ""

    def pid(self) -> int | None:
        """Return its process, or None if it does not answer."""
        found = re.match(r"\d+", self.run(["display-message", "-p", "#{pid}"])[0])
        return int(found[0]) if found else None


def _notes() -> Path:
    return dirs.private(dirs.state() / "tmux-servers")


def remember(socket: str, pid: int) -> None:
    """Note a server, and the socket at which it began to listen."""
    files.write(_notes() / f"{pid}.json", json.dumps({"version": 1, "socket": socket, "birth": birth(pid)}))


def remembered(program: str | None) -> list[Server]:
    """List the noted servers that still run, each with a socket that works. One that gets none is left out."""
    servers = []
    with files.locked(dirs.state() / "tmux-servers.lock"):
        for path in _notes().glob("*.json"):
            with suppress(OSError, ValueError):
                pid = int(path.stem)
                note = json.loads(path.read_bytes())
                if not note["birth"] or birth(pid) != note["birth"]:
                    path.unlink()
                elif server := _reach(pid, Path(note["socket"]), program):
                    servers.append(server)
    return servers


def _reach(pid: int, socket: Path, program: str | None) -> Server | None:
    """Return the server that is this process, having it make its socket again if need be."""
    usual = Server(str(socket), program)
    spare = Server(str(socket.with_name(f"handoff-{pid}")), program)
    listener = usual.pid()
    if listener == pid:
        return usual
    if spare.pid() == pid:
        return spare
    if dirs.private(socket.parent).stat().st_uid != os.getuid():
        return None
    if listener is None:
        return usual if _listens_again(pid, usual) else None
    # Another server has taken the name meanwhile, and keeps it. Ours can only make its socket under that name.
    with _set_aside(socket):
        if not _listens_again(pid, usual):
            return None
        socket.rename(spare.socket)
    return spare


def _listens_again(pid: int, server: Server) -> bool:
    os.kill(pid, signal.SIGUSR1)
    return retry.until(lambda: server.pid() == pid, _SOCKET_SECONDS, 0.02)


@contextmanager
def _set_aside(socket: Path) -> Iterator[None]:
    """Free a socket's name for the block. A tmux command of the user's in that instant reaches no server, or ours."""
    aside = socket.with_name(f"{socket.name}.aside")
    socket.rename(aside)
    try:
        yield
    finally:
        aside.rename(socket)
