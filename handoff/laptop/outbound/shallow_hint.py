"""Telling the user when old commits are what they are waiting for, and that `--shallow` would not wait."""

from __future__ import annotations

import time
from functools import cached_property

from handoff.core.errors import Notice
from handoff.git import shallow
from handoff.laptop.handoffs.progress import Reporter
from handoff.shipment.packer import Packer

# A shorter wait is not worth the advice.
_LONG_SECONDS = 10
# The first bytes only fill buffers.
_MEASURE_SECONDS = 1


class ShallowHint:
    """Measures the rate of one transfer, and advises once it is known to be long."""

    def __init__(self, reporter: Reporter, packer: Packer, session: str) -> None:
        self._reporter = reporter
        self._packer = packer
        self._session = session
        # The time and the byte count of the first update.
        self._first: tuple[float, int] | None = None
        self._has_advised = False

    @cached_property
    def _old_bytes(self) -> int:
        """How much of the packs is not needed for the repos' tips."""
        shipments = self._packer.shipments
        repos = self._packer.checkouts.repos
        sizes = shipments.sizes()
        packs = {name: place for sent in shipments.manifests() for name, place in sent.packs.items() if place in repos}
        return sum(max(0, sizes[name] - shallow.tip_bytes(repos[place].root)) for name, place in packs.items())

    def update(self, sent: int, total: int) -> None:
        """Take a new count of the bytes that have crossed."""
        self._first = self._first or (time.monotonic(), sent)
        began, sent_before = self._first
        seconds = time.monotonic() - began
        if seconds < _MEASURE_SECONDS or sent == sent_before:
            return
        rate = (sent - sent_before) / seconds
        long_bytes = _LONG_SECONDS * rate
        if self._has_advised or (total - sent > long_bytes and self._old_bytes > long_bytes):
            self._has_advised = True
            seconds_left = max(5, 5 * round((total - sent) / rate / 5))
            message = f"Old commits are crossing, with about {seconds_left} s left."
            hint = (
                f"To leave now, press Ctrl-C and run `handoff start {self._session} --shallow`. They then follow later."
            )
            self._reporter.advise(Notice("long_history", message, hint))
