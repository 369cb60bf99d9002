"""Frames: a JSON header and some bytes, each compressed where that pays."""

from __future__ import annotations

import json
import struct
import zlib
from typing import IO, Any

CHUNK = 128 << 10
# The lengths of header and body, and whether each is compressed.
_PREFIX = struct.Struct("!II??")


def _squeeze(data: bytes) -> tuple[bytes, bool]:
    sample = data[:4096]
    if len(data) < 256 or len(zlib.compress(sample, 1)) > 0.9 * len(sample):
        return data, False
    return zlib.compress(data, 3), True


def encode(header: dict[str, Any], body: bytes = b"") -> bytes:
    (head, head_squeezed), (body, body_squeezed) = _squeeze(json.dumps(header).encode()), _squeeze(body)
    return _PREFIX.pack(len(head), len(body), head_squeezed, body_squeezed) + head + body


def receive(stream: IO[bytes]) -> tuple[dict[str, Any], bytes]:
    """Raises EOFError unless a whole frame arrives."""
    head_size, body_size, head_squeezed, body_squeezed = _PREFIX.unpack(_exactly(stream, _PREFIX.size))
    head, body = _exactly(stream, head_size), _exactly(stream, body_size)
    header = json.loads(zlib.decompress(head) if head_squeezed else head)
    return header, zlib.decompress(body) if body_squeezed else body


def _exactly(stream: IO[bytes], count: int) -> bytes:
    data = stream.read(count)
    if len(data) < count:
        raise EOFError
    return data
