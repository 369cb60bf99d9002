"""Moving shipments over the link, from wherever an earlier try stopped."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator

from handoff.core import messages
from handoff.core.messages import R, Request
from handoff.laptop.handoffs.progress import Reporter
from handoff.link.client import Link, PendingReply
from handoff.link.wire import CHUNK
from handoff.shipment.folder import ShipmentFolder

# Enough to fill a fast link, and little enough that what is counted has really arrived.
_IN_FLIGHT = 16


def _missing(sizes: dict[str, int], held: dict[str, int]) -> Iterator[tuple[str, int]]:
    """A manifest goes last, since it says that its shipment is whole."""
    for name in sorted(sizes, key=lambda name: name.endswith(".json")):
        yield from ((name, offset) for offset in range(held.get(name, 0), sizes[name], CHUNK))
        if name not in held and not sizes[name]:
            yield name, 0


def upload(
    link: Link,
    id: str,
    shipments: ShipmentFolder,
    sizes: dict[str, int],
    held: dict[str, int],
    reporter: Reporter,
    then: Request[R],
    older: bool = False,
) -> PendingReply[R]:
    """`then` follows the last bytes without waiting for their receipt. `held` is kept up to date."""
    flying: deque[tuple[PendingReply[None], str, int]] = deque()

    def land(down_to: int) -> None:
        while len(flying) > down_to:
            pending, name, end = flying.popleft()
            pending.result()
            held[name] = end
            reporter.bytes(sum(held.get(name, 0) for name in sizes), sum(sizes.values()))

    for name, offset in _missing(sizes, dict(held)):
        chunk = b"".join(shipments.chunks(name, offset, offset + CHUNK))
        flying.append((link.send(messages.Put(id, name, offset, older), chunk), name, offset + len(chunk)))
        land(_IN_FLIGHT)
    pending = link.send(then)
    land(0)
    return pending


def download(
    link: Link, id: str, attempt: int, shipments: ShipmentFolder, sizes: dict[str, int], reporter: Reporter
) -> None:
    held = shipments.sizes()
    flying: deque[tuple[PendingReply[None], str, int]] = deque()

    def land(down_to: int) -> None:
        while len(flying) > down_to:
            pending, name, offset = flying.popleft()
            shipments.put(name, offset, pending.body())
            held[name] = offset + len(pending.body())
            reporter.bytes(sum(held.values()), sum(sizes.values()))

    for name, offset in _missing(sizes, dict(held)):
        flying.append((link.send(messages.Get(id, attempt, name, offset)), name, offset))
        land(_IN_FLIGHT)
    land(0)
