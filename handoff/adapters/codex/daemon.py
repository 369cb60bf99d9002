"""Talking to Codex's background server, which speaks JSON over a WebSocket on a Unix socket."""

from __future__ import annotations

import json
import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import websocket

# The messages with which every client begins.
OPENING: list[dict[str, Any]] = [
    {"id": 0, "method": "initialize", "params": {"clientInfo": {"name": "handoff", "version": "1"}}},
    {"method": "initialized"},
]


class Daemon:
    """An open connection to the server."""

    def __init__(self, connection: Any) -> None:
        self._connection = connection
        self._number = 0
        self._exchange(OPENING[0])
        connection.send(json.dumps(OPENING[1]))

    def call(self, method: str, **parameters: Any) -> dict[str, Any]:
        """Call a method, and return its result.

        That is empty if the daemon refuses, as it does when a turn has just ended by itself.
        """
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
    """Give a connection for the length of the block, or None if no daemon runs.

    One that goes away meanwhile ends the block.
    """
    with socket.socket(socket.AF_UNIX) as stream:
        stream.settimeout(10)
        try:
            stream.connect(os.path.realpath(codex_home / "app-server-control/app-server-control.sock"))
        except OSError:
            yield None
            return

        daemon = None
        with suppress(OSError, websocket.WebSocketException):
            options = {"socket": stream, "suppress_origin": True, "skip_utf8_validation": True}
            daemon = Daemon(websocket.create_connection("ws://localhost/", timeout=10, **options))  # type: ignore[arg-type]
        with suppress(OSError, websocket.WebSocketException):
            yield daemon
