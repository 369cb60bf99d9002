"""Requests of a laptop that has no record of a handoff: it lost its state, or another laptop sent the session."""

from __future__ import annotations

from handoff.cargo.crate import Crate
from handoff.core import messages
from handoff.core.states import OWNS
from handoff.endpoint import observe
from handoff.endpoint.stay import Stay
from handoff.store import board
from handoff.store.ledger import Ledger


def hosted(ledger: Ledger, request: messages.ListHosted) -> list[messages.Hosted]:
    wanted = [guest for guest in ledger.all() if guest.stage in OWNS or guest.id in request.also]
    return [
        messages.Hosted(guest.visit, observe.report(Stay(ledger, guest.id)))
        for guest in wanted
        if guest.visit and guest.id not in request.known
    ]


def take_over(stay: Stay, request: messages.TakeOver) -> messages.TakenOver:
    """From here on, only requests with this claim can stop the session or fetch its work."""
    with stay.lock("files"):
        with stay.ledger.edit(stay.id) as guest:
            guest.claim, guest.claimed_by = request.claim, request.host
        visit = stay.visit()
        tried = [int(path.name.removeprefix("back-")) for path in stay.folder.glob("back-*")]
        # The objects are not needed: they come with the work.
        sent = {name: size for name, size in Crate(stay.folder / "out").sizes().items() if not name.endswith(".pack")}
    return messages.TakenOver(
        str(stay.root),
        bool(guest.prompt),
        max([guest.paused, guest.resumed, *tried]),
        guest.unpacked,
        guest.marks.get("arrived", 0),
        (board.read(board.NOTES, visit.agent, visit.session) or {}).get("moves", {}),
        sent if guest.prompt else {},
    )
