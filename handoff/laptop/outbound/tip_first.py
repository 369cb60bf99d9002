"""Deciding which repos' old commits follow after the verdict, by their size, the settings and `--shallow`."""

from __future__ import annotations

from handoff.core.laptop_record import Handoff
from handoff.git import shallow
from handoff.shipment.packer import Packer
from handoff.store import settings


def cuts(handoff: Handoff, packer: Packer, have: dict[str, list[str]], unsent: int | None) -> dict[str, shallow.Cut]:
    """Return, by place, where each history is to end for now, for a workstation that has the commits in `have`.

    `unsent` is what is left to send of a whole shipment, if one is on its way.
    """
    chosen = settings.load().at(handoff.workstation)
    wishes = {
        place: handoff.request.shallow or chosen.shallow_for(repo.root, repo.common)
        for place, repo in packer.checkouts.repos.items()
    }
    found = packer.find_cuts(have, [place for place, wish in wishes.items() if wish is not False])
    old_bytes = sum(size for _, size in found.values())
    is_slow = min(old_bytes, old_bytes if unsent is None else unsent) >= shallow.SLOW_BYTES
    return {place: cut for place, (cut, _) in found.items() if is_slow or wishes[place]}
