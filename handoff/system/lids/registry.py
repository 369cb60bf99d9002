"""Choosing the lid of this system."""

from __future__ import annotations

import sys

from handoff.system.lids.base import Lid
from handoff.system.lids.logind import LogindLid
from handoff.system.lids.mac import MacLid


def own() -> Lid:
    """Return this machine's lid, not yet held."""
    return MacLid() if sys.platform == "darwin" else LogindLid()
