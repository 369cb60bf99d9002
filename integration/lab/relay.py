"""A slow link on loopback: it delays, limits the rate, and counts."""

from __future__ import annotations

import queue
import socket
import threading
import time
from contextlib import suppress


class Relay:
    """A port that passes connections on to another, with a given round-trip time and rate."""

    def __init__(self, port: int, round_trip: float, bits_per_second: float) -> None:
        self._target, self._delay, self._rate = port, round_trip / 2, bits_per_second / 8
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        # All connections share the line: when each direction is next free.
        self._free, self._guard = [0.0, 0.0], threading.Lock()
        self._turns: list[list[int]] = []
        self.reset()
        threading.Thread(target=self._accept, daemon=True).start()

    def reset(self) -> None:
        """Start counting bytes and round trips afresh."""
        self.bytes = 0
        for turns in self._turns:
            turns[:] = 0, 1

    @property
    def round_trips(self) -> int:
        """Count how often the laptop spoke again after an answer had reached it, on the busiest connection."""
        return max((turns[0] for turns in self._turns), default=0)

    def close(self) -> None:
        """Stop taking connections."""
        self._listener.close()

    def _accept(self) -> None:
        with suppress(OSError):
            while True:
                threading.Thread(target=self._connect, args=(self._listener.accept()[0],), daemon=True).start()

    def _connect(self, near: socket.socket) -> None:
        # TCP's own handshake.
        time.sleep(2 * self._delay)
        try:
            far = socket.create_connection(("127.0.0.1", self._target))
        except ConnectionRefusedError:
            near.close()
            return
        self._turns.append(turns := [1, 0])
        for direction, (source, sink) in enumerate(((near, far), (far, near))):
            source.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            line: queue.Queue[tuple[float, bytes]] = queue.Queue(64)
            threading.Thread(target=self._take, args=(source, line, direction, turns), daemon=True).start()
            threading.Thread(target=self._give, args=(sink, line, direction, turns), daemon=True).start()

    def _take(
        self, source: socket.socket, line: queue.Queue[tuple[float, bytes]], direction: int, turns: list[int]
    ) -> None:
        with suppress(OSError):
            while data := source.recv(16384):
                with self._guard:
                    self.bytes += len(data)
                    self._free[direction] = max(self._free[direction], time.monotonic()) + len(data) / self._rate
                    due = self._free[direction] + self._delay
                    if direction == 0 and turns[1]:
                        turns[:] = turns[0] + 1, 0
                line.put((due, data))
        line.put((time.monotonic() + self._delay, b""))

    def _give(
        self, sink: socket.socket, line: queue.Queue[tuple[float, bytes]], direction: int, turns: list[int]
    ) -> None:
        with suppress(OSError):
            while True:
                due, data = line.get()
                time.sleep(max(0, due - time.monotonic()))
                if not data:
                    return sink.shutdown(socket.SHUT_WR)
                turns[1] |= direction
                sink.sendall(data)
