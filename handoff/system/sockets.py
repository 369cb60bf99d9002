"""Reading the TCP sockets of some processes: how much they have received, and on which ports they listen.

The bytes that an agent receives are the only evidence of a model that is thinking and shows nothing.
"""

from __future__ import annotations

import errno
import os
import re
import socket
import struct
import subprocess
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

# From sock_diag(7).
_SOCK_DIAG = 4
_BY_FAMILY = 20
_DUMP = 0x301
_ESTABLISHED = 1
_INFO = 2
# The state of a listening socket in /proc/net/tcp.
_LISTEN = "0A"
# The size of a netlink header, and offsets within its answer.
_HEADER = 16
_INODE_AT = 68
_ATTRIBUTES_AT = 72
_BYTES_RECEIVED_AT = 128


def received(pids: Iterable[int]) -> dict[object, int]:
    """Return the bytes that these processes have received, by connection. It is empty if the system does not say."""
    with suppress(OSError):
        if sys.platform != "linux":
            # Without -n it looks up names, for five seconds.
            chosen = [word for pid in pids for word in ("-p", str(pid))]
            command = ["nettop", "-n", "-P", "-L", "1", "-x", "-J", "bytes_in", *chosen]
            listed = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True).stdout
            return {pid: int(count) for pid, count in re.findall(r"\.(\d+),(\d+),", listed)}
        own = {inode for pid in pids for inode in _inodes(pid)}
        return {inode: count for inode, count in _connections() if inode in own and count}
    return {}


def listening(pids: list[int]) -> list[int]:
    """List the TCP ports on which these processes listen."""
    with suppress(OSError):
        if pids and sys.platform != "linux":
            command = ["lsof", "-nPa", "-iTCP", "-sTCP:LISTEN", "-Fn", "-p", ",".join(map(str, pids))]
            listed = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True).stdout
            return sorted({int(port) for port in re.findall(r"(?m)^n.*:(\d+)$", listed)})
        if own := {str(inode) for pid in pids for inode in _inodes(pid)}:
            rows = (line.split() for table in Path("/proc/net").glob("tcp*") for line in table.read_text().splitlines())
            return sorted({int(row[1][-4:], 16) for row in rows if row[3] == _LISTEN and row[9] in own})
    return []


def _inodes(pid: int) -> Iterator[int]:
    """Yield the inodes of a process's sockets, on Linux."""
    for link in Path(f"/proc/{pid}/fd").glob("*"):
        with suppress(OSError):
            target = os.readlink(link)
            if target.startswith("socket:["):
                yield int(target[8:-1])


def _connections() -> Iterator[tuple[int, int]]:
    """Yield the inode and the bytes received of every established TCP connection, from Linux's kernel."""
    for family in (socket.AF_INET, socket.AF_INET6):
        with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, _SOCK_DIAG) as kernel:
            request = struct.pack("BBBxI48x", family, socket.IPPROTO_TCP, 1 << (_INFO - 1), 1 << _ESTABLISHED)
            kernel.send(struct.pack("IHH8x", _HEADER + len(request), _BY_FAMILY, _DUMP) + request)
            for message in _messages(kernel):
                at = _ATTRIBUTES_AT
                while at < len(message):
                    length, kind = struct.unpack_from("HH", message, at)
                    if kind == _INFO:
                        (inode,) = struct.unpack_from("I", message, _INODE_AT)
                        yield inode, struct.unpack_from("Q", message, at + 4 + _BYTES_RECEIVED_AT)[0]
                    at += (length + 3) & ~3


def _messages(kernel: socket.socket) -> Iterator[bytes]:
    """Yield the body of each netlink message, until the kernel's answer ends."""
    while data := kernel.recv(1 << 16):
        while data:
            length, kind = struct.unpack_from("IH", data)
            if kind != _BY_FAMILY:
                return
            yield data[_HEADER:length]
            data = data[(length + 3) & ~3 :]


def is_listening(path: Path) -> bool:
    """Return whether a process takes connections at this Unix socket. One that was killed leaves its file behind."""
    with socket.socket(socket.AF_UNIX) as connection:
        connection.setblocking(False)
        # A listener that is behind with its connections is still there.
        return connection.connect_ex(str(path)) in (0, errno.EAGAIN)
