"""Copying shipments from a folder on one machine to a folder on the other, from wherever an earlier try stopped."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterator
from functools import partial
from typing import Protocol

from handoff.core import messages
from handoff.link.client import Link
from handoff.link.wire import CHUNK
from handoff.shipment.folder import ShipmentFolder

# Enough chunks to fill a fast link, and few enough that what is counted has really arrived.
_IN_FLIGHT = 16


class Folder(Protocol):
    """A folder of shipments on either machine. A read or write is only begun, so that many can be in flight."""

    def sizes(self) -> dict[str, int]:
        """Return the size of each file."""

    def read(self, name: str, offset: int) -> Callable[[], bytes]:
        """Begin to read a chunk, and return the function that waits for it."""

    def write(self, name: str, offset: int, chunk: bytes) -> Callable[[], object]:
        """Begin to write a chunk, and return the function that waits until it is written."""


class LocalFolder:
    """A folder of shipments on this machine."""

    def __init__(self, shipments: ShipmentFolder) -> None:
        self._shipments = shipments

    def sizes(self) -> dict[str, int]:
        return self._shipments.sizes()

    def read(self, name: str, offset: int) -> Callable[[], bytes]:
        return partial(self._shipments.read, name, offset, CHUNK)

    def write(self, name: str, offset: int, chunk: bytes) -> Callable[[], object]:
        self._shipments.put(name, offset, chunk)
        return lambda: None


class RemoteFolder:
    """A folder of shipments on the workstation, over one link."""

    def __init__(self, link: Link, id: str, name: str, sizes: dict[str, int] | None = None) -> None:
        """Refer to the handoff's folder of this name. Pass `sizes` if they are known, which saves a request."""
        self.link = link
        self._id = id
        self._name = name
        self._sizes = sizes

    def sizes(self) -> dict[str, int]:
        if self._sizes is None:
            self._sizes = self.link.call(messages.Held(self._id, self._name))
        return dict(self._sizes)

    def read(self, name: str, offset: int) -> Callable[[], bytes]:
        return self.link.send(messages.Get(self._id, self._name, name, offset)).body

    def write(self, name: str, offset: int, chunk: bytes) -> Callable[[], object]:
        receipt = self.link.send(messages.Put(self._id, self._name, name, offset), chunk)

        def wait() -> None:
            receipt.result()
            if self._sizes is not None:
                self._sizes[name] = offset + len(chunk)

        return wait


def copy(source: Folder, destination: Folder, sizes: dict[str, int], show: Callable[[int, int], None]) -> None:
    """Copy what the destination lacks of the files with these sizes. `show` gets the bytes done and the total."""
    held = destination.sizes()
    total = sum(sizes.values())
    arrived = sum(min(held.get(name, 0), size) for name, size in sizes.items())
    reads: deque[tuple[str, int, Callable[[], bytes]]] = deque()
    writes: deque[tuple[int, Callable[[], object]]] = deque()

    def finish_writes(in_flight: int) -> None:
        """Wait for the oldest writes, until at most this many are in flight."""
        nonlocal arrived
        while len(writes) > in_flight:
            length, wait_until_written = writes.popleft()
            wait_until_written()
            arrived += length
            show(arrived, total)

    def finish_reads(in_flight: int) -> None:
        """Wait for the oldest reads and begin to write them, until at most this many are in flight."""
        while len(reads) > in_flight:
            name, offset, wait_for_chunk = reads.popleft()
            chunk = wait_for_chunk()
            writes.append((len(chunk), destination.write(name, offset, chunk)))
            finish_writes(in_flight=_IN_FLIGHT)

    for name, offset in _missing_chunks(sizes, held):
        reads.append((name, offset, source.read(name, offset)))
        finish_reads(in_flight=_IN_FLIGHT)
    finish_reads(in_flight=0)
    finish_writes(in_flight=0)


def _missing_chunks(sizes: dict[str, int], held: dict[str, int]) -> Iterator[tuple[str, int]]:
    """Yield the file and offset of each chunk to copy."""
    # A manifest goes last, since it says that its shipment is whole.
    for name in sorted(sizes, key=lambda name: name.endswith(".json")):
        yield from ((name, offset) for offset in range(held.get(name, 0), sizes[name], CHUNK))
        if name not in held and not sizes[name]:
            yield name, 0
