"""A handoff's folders of shipments on the laptop, and where its checkouts belong."""

from __future__ import annotations

from pathlib import Path

from handoff.core import messages
from handoff.core.laptop_record import Handoff
from handoff.shipment.checkout_paths import Homes
from handoff.shipment.folder import Shipment, ShipmentFolder
from handoff.system import dirs


def folder(id: str, name: str = messages.OUT) -> ShipmentFolder:
    """Return one of a handoff's folders of shipments: by default, that of the way out."""
    return ShipmentFolder(dirs.handoff(id) / name)


def last_sent(handoff: Handoff) -> Shipment:
    """Return the manifest of the last shipment that was sent to the workstation, with the files given since."""
    return folder(handoff.id).with_given(handoff.sent.shipment)


def homes(handoff: Handoff) -> Homes:
    """Return where on the laptop each place of the handoff belongs."""
    return Homes({tree.place: Path(tree.source) for tree in handoff.spec.worktrees})
