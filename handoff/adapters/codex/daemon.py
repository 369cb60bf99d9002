"""Codex's background server, which speaks JSON over a WebSocket on a Unix socket."""

from __future__ import annotations

import json
import os
import socket
import subprocess
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

OPENING: list[dict[str, Any]] = [
    {"id": 0, "method": "initialize", "params": {"clientInfo": {"name": "handoff", "version": "1"}}},
    {"method": "initialized"},
]


class Daemon:
    def __init__(self, connection: Any) -> None:
        self._connection, self._number = connection, 0
        self._exchange(OPENING[0])
        connection.send(json.dumps(OPENING[1]))

    def call(self, method: str, **parameters: Any) -> dict[str, Any]:
        """The result; empty if the daemon refuses, as it does when a turn has just ended by itself."""
        self._number += 1
        return self._exchange({"id": self._number, "method": method, "params": parameters})

    def _exchange(self, request: dict[str, Any]) -> dict[str, Any]:
        self._connection.send(json.dumps(request))
        while text := self._connection.recv():
            message = json.loads(text)
            if message.get("id") == request["id"] and "method" not in message:
                return dict(message.get("result") or {})
        raise ConnectionResetError


@contextmanager
def connect(codex_home: Path) -> Iterator[Daemon | None]:
    """None if none runs. One that goes away meanwhile ends the block."""
    with socket.socket(socket.AF_UNIX) as stream:
        stream.settimeout(10)
        try:
            stream.connect(os.path.realpath(codex_home / "app-server-control/app-server-control.sock"))
        except OSError:
            yield None
            return
        # On a workstation there is mostly no daemon, and the launcher asks on its way to the verdict.
        import websocket

        daemon = None
        with suppress(OSError, websocket.WebSocketException):
            options = {"socket": stream, "suppress_origin": True, "skip_utf8_validation": True}
            daemon = Daemon(websocket.create_connection("ws://localhost/", timeout=10, **options))  # type: ignore[arg-type]
        with suppress(OSError, websocket.WebSocketException):
            yield daemon


def call_once(program: str, environment: dict[str, str], method: str, **parameters: Any) -> None:
    """Where no daemon runs: a server of its own, which ends with its input."""
    pipe = subprocess.PIPE
    with subprocess.Popen(
        [program, "app-server"], env=environment, cwd="/", stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL
    ) as server:
        assert server.stdin and server.stdout
        patience = threading.Timer(30, server.kill)
        patience.start()
        with suppress(BrokenPipeError):
            for message in (*OPENING, {"id": 1, "method": method, "params": parameters}):
                os.write(server.stdin.fileno(), json.dumps(message).encode() + b"\n")
        next((line for line in server.stdout if json.loads(line).get("id") == 1), None)
        server.communicate()
        patience.cancel()
