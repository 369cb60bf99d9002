"""The frames that cross the link: a JSON header and some bytes, each compressed where that pays."""

from __future__ import annotations

import io
import json
import struct
import zlib
from collections.abc import Callable
from typing import Any

# The most bytes of a file that one frame carries.
CHUNK = 128 << 10
# The lengths of header and body, and whether each is compressed.
_PREFIX = struct.Struct("!II??")


def _compress(data: bytes) -> tuple[bytes, bool]:
    """Return the bytes to send, and whether they are compressed. A sample decides."""
    sample = data[:4096]
    if len(data) < 256 or len(zlib.compress(sample, 1)) > 0.9 * len(sample):
        return data, False
    return zlib.compress(data, 3), True


def encode(header: dict[str, Any], body: bytes = b"") -> bytes:
    """Return a frame."""
    head, is_head_compressed = _compress(json.dumps(header).encode())
    body, is_body_compressed = _compress(body)
    return _PREFIX.pack(len(head), len(body), is_head_compressed, is_body_compressed) + head + body


def receive(stream: io.BufferedIOBase, on_bytes: Callable[[], None] = lambda: None) -> tuple[dict[str, Any], bytes]:
    """Read one frame, or raise EOFError. `on_bytes` is called whenever some of it arrives."""

    def read_exactly(count: int) -> bytes:
        data = bytearray()
        while len(data) < count:
            piece = stream.read1(min(count - len(data), CHUNK))
            if not piece:
                raise EOFError
            data += piece
            on_bytes()
        return bytes(data)

    head_size, body_size, is_head_compressed, is_body_compressed = _PREFIX.unpack(read_exactly(_PREFIX.size))
    head = read_exactly(head_size)
    body = read_exactly(body_size)
    header = json.loads(zlib.decompress(head) if is_head_compressed else head)
    return header, zlib.decompress(body) if is_body_compressed else body
