"""A command's connection to a workstation. It logs in again after a cut, since every request can be repeated."""

from __future__ import annotations

from contextlib import suppress

import tenacity

from handoff.core.errors import LinkLost
from handoff.core.messages import R, Request
from handoff.laptop.handoffs import wake
from handoff.link.client import Link
from handoff.store import settings, workstations


class RemoteEndpoint:
    """Answers requests by sending them to the workstation of this name."""

    def __init__(self, name: str) -> None:
        """Log in, after waking the workstation if need be. A link that is lost later does not wake it again."""
        self._workstation = workstations.choose(name)
        self._link = wake.reach(self._workstation)

    def call(self, request: Request[R], body: bytes = b"") -> R:
        """Return the reply to a request, and wait `link_seconds` for a lost link to come back."""
        with suppress(LinkLost):
            return self._try(request, body)
        reply: R = tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(LinkLost),
            wait=tenacity.wait_exponential(0.2, max=3),
            stop=tenacity.stop_after_delay(settings.load().at(self._workstation.name).link_seconds),
            reraise=True,
        )(self._try, request, body)
        return reply

    def _try(self, request: Request[R], body: bytes) -> R:
        if self._link.broken:
            self._link = Link(self._workstation)
        return self._link.send(request, body).result()

    def close(self) -> None:
        """Log out."""
        self._link.close()
