"""Telling the user when old commits are what they are waiting for."""

from __future__ import annotations

import time
from functools import cached_property

from handoff.core.errors import Notice
from handoff.git import shallow
from handoff.laptop.handoffs.progress import Reporter
from handoff.shipment.packer import Packer

_LONG_SECONDS = 10
# The first bytes only fill buffers.
_MEASURE_SECONDS = 1


class Forecast:
    def __init__(self, reporter: Reporter, packer: Packer, session: str) -> None:
        self._reporter, self._packer, self._session = reporter, packer, session
        self._first: tuple[float, int] | None = None
        self._told = False

    @cached_property
    def _old_bytes(self) -> int:
        shipments, repos = self._packer.shipments, self._packer.checkouts.repos
        packs = {name: place for sent in shipments.manifests() for name, place in sent.packs.items() if place in repos}
        return sum(
            max(0, shipments.sizes()[name] - shallow.tip_bytes(repos[place].root)) for name, place in packs.items()
        )

    def update(self, sent: int, total: int) -> None:
        began, before = self._first = self._first or (time.monotonic(), sent)
        if (took := time.monotonic() - began) < _MEASURE_SECONDS or sent == before:
            return
        rate = (sent - before) / took
        if self._told or (total - sent > _LONG_SECONDS * rate and self._old_bytes > _LONG_SECONDS * rate):
            self._told, left = True, 5 * round((total - sent) / rate / 5) or 5
            message = f"Old commits are crossing, with about {left} s left."
            hint = (
                f"To leave now, press Ctrl-C and run `handoff start {self._session} --shallow`. They then follow later."
            )
            self._reporter.advise(Notice("long_history", message, hint))
