"""Bringing work from `returned/ID` into the user's folders, as that copy is now.

A plain folder cannot be merged with git. So the user settles each overlap in the files themselves, and `back` then
combines the copy with the folder once more.
"""

from __future__ import annotations

import tempfile
from pathlib import Path

from handoff.core.laptop_record import Handoff
from handoff.laptop.handoffs import shipments
from handoff.laptop.inbound import fetch
from handoff.shipment.apply import Applier, Outcome
from handoff.shipment.checkout_paths import Homes
from handoff.shipment.folder import Shipment, ShipmentFolder
from handoff.shipment.packer import Checkouts, Packer
from handoff.system import dirs


def apply(handoff: Handoff, came: Shipment, only_plain: bool) -> Outcome:
    """Apply the copy of what `came`. With `only_plain`, its repos are left alone, since the user has merged those."""
    homes = {
        place: root for place, root in shipments.homes(handoff).roots.items() if not only_plain or place in came.plain
    }
    copies = Checkouts.arrived(dirs.returned(handoff.id), list(homes), came)
    if only_plain:
        copies.passed_over = copies.roots.keys() - homes.keys()
        copies.roots = {place: root for place, root in copies.roots.items() if place in homes}
    repos = fetch.own_repos(handoff)
    with tempfile.TemporaryDirectory(dir=dirs.data()) as name:
        folder = Path(name).resolve()
        packed = ShipmentFolder(folder / "in")
        packer = Packer(packed, copies, known=shipments.folder(handoff.id).contents())
        # Given a history, even an empty one, no file is left for later.
        packer.pack(fetch.known_commits(handoff, repos), dirs.private(folder / "history"))
        destination = fetch.destination_at(handoff, packed, folder / "work")
        fetch.make_repos(destination.unpacker, repos)
        destination.verify(1, with_history=False)
        sent = shipments.last_sent(handoff)
        return Applier(
            handoff.id, destination.unpacker, sent, Homes(homes), dirs.kept(handoff.id), handoff.created
        ).run()
