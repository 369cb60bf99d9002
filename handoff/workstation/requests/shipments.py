"""Requests that copy the files of shipments, in either direction."""

from __future__ import annotations

from handoff.core import messages
from handoff.link.wire import CHUNK
from handoff.shipment.folder import ShipmentFolder
from handoff.system import dirs
from handoff.workstation.session.hosted import HostedHandoff


def held(hosted: HostedHandoff, request: messages.Held) -> dict[str, int]:
    """Return the size of each file in a folder of shipments."""
    return hosted.shipments(request.folder).sizes()


def put(hosted: HostedHandoff, request: messages.Put, chunk: bytes) -> None:
    """Write a chunk that the laptop has sent."""
    if request.folder == messages.OUT:
        hosted.journal.require_not_rescued(hosted.id)
    hosted.shipments(request.folder).put(request.name, request.offset, chunk)


def get(hosted: HostedHandoff, request: messages.Get) -> bytes:
    """Return a chunk for the laptop."""
    return _folder(hosted, request.folder).read(request.name, request.offset, CHUNK)


def _folder(hosted: HostedHandoff, name: str) -> ShipmentFolder:
    return ShipmentFolder(dirs.pulled(hosted.id)) if name == messages.PULL else hosted.shipments(name)
