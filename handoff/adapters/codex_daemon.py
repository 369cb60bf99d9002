"""Codex's background server, which speaks JSON over a WebSocket on a Unix socket."""

from __future__ import annotations

import base64
import json
import os
import socket
import struct
import subprocess
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any

_TEXT, _CLOSE, _PING, _PONG, _FINAL, _MASKED = 1, 8, 9, 10, 0x80, 0x80
CLIENT = {"name": "handoff", "version": "1"}


class Daemon:
    def __init__(self, codex_home: Path) -> None:
        """Raises OSError if none runs."""
        self._socket = socket.socket(socket.AF_UNIX)
        self._socket.settimeout(10)
        self._stream = self._socket.makefile("rb")
        self._number = 0
        try:
            self._socket.connect(os.path.realpath(codex_home / "app-server-control/app-server-control.sock"))
            key = base64.b64encode(os.urandom(16)).decode()
            headers = ("Host: localhost", "Upgrade: websocket", "Connection: Upgrade", "Sec-WebSocket-Version: 13")
            self._socket.sendall(
                "\r\n".join(["GET / HTTP/1.1", *headers, f"Sec-WebSocket-Key: {key}", "", ""]).encode()
            )
            while self._stream.readline().strip():
                pass
            self.call("initialize", clientInfo=CLIENT)
            self._send(_TEXT, b'{"method": "initialized"}')
        except OSError:
            self.close()
            raise

    def close(self) -> None:
        self._stream.close()
        self._socket.close()

    def call(self, method: str, **parameters: Any) -> dict[str, Any]:
        """The result; empty if the daemon refuses, as it does when a turn has just ended by itself."""
        self._number += 1
        self._send(_TEXT, json.dumps({"id": self._number, "method": method, "params": parameters}).encode())
        while True:
            message = json.loads(self._receive())
            if message.get("id") == self._number and "method" not in message:
                return dict(message.get("result") or {})

    def _send(self, opcode: int, data: bytes) -> None:
        size = bytes([_MASKED | len(data)]) if len(data) < 126 else struct.pack("!BH", _MASKED | 126, len(data))
        # A client must mask, but a key of zeros changes nothing.
        self._socket.sendall(bytes([_FINAL | opcode]) + size + bytes(4) + data)

    def _receive(self) -> bytes:
        message = b""
        while True:
            head = self._stream.read(2)
            if len(head) < 2 or head[0] & 15 == _CLOSE:
                raise ConnectionResetError
            size = head[1] if head[1] < 126 else int.from_bytes(self._stream.read(2 if head[1] == 126 else 8))
            data = self._stream.read(size)
            if head[0] & 15 == _PING:
                self._send(_PONG, data)
            elif head[0] & 15 != _PONG:
                message += data
                if head[0] & _FINAL:
                    return message


def call_once(program: str, environment: dict[str, str], method: str, **parameters: Any) -> None:
    """Where no daemon runs: a server of its own, which ends with its input."""
    pipe = subprocess.PIPE
    with subprocess.Popen(
        [program, "app-server"], env=environment, cwd="/", stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL
    ) as server:
        assert server.stdin and server.stdout
        patience = threading.Timer(30, server.kill)
        patience.start()
        opening = [{"id": 0, "method": "initialize", "params": {"clientInfo": CLIENT}}, {"method": "initialized"}]
        with suppress(BrokenPipeError):
            for message in (*opening, {"id": 1, "method": method, "params": parameters}):
                os.write(server.stdin.fileno(), json.dumps(message).encode() + b"\n")
        next((line for line in server.stdout if json.loads(line).get("id") == 1), None)
        server.communicate()
        patience.cancel()
