"""A command's connection to a workstation. It logs in again after a cut, since every request can be repeated."""

from __future__ import annotations

from handoff.core.errors import LinkLost
from handoff.core.messages import R, Request
from handoff.link.client import Link
from handoff.store import settings, workstations


class Contact:
    def __init__(self, name: str) -> None:
        self._workstation = workstations.choose(name)
        self._link, self._reached = Link(self._workstation), False

    def call(self, request: Request[R]) -> R:
        try:
            return self._try(request)
        except LinkLost:
            # A workstation that has never answered is most likely not there.
            if not self._reached:
                raise
        import tenacity

        reply: R = tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(LinkLost),
            wait=tenacity.wait_exponential(0.2, max=3),
            stop=tenacity.stop_after_delay(settings.load().at(self._workstation.name).link_seconds),
            reraise=True,
        )(self._try, request)
        return reply

    def _try(self, request: Request[R]) -> R:
        if self._reached and self._link.broken:
            self._link = Link(self._workstation)
        self._link.connected()
        self._reached = True
        return self._link.call(request)

    def close(self) -> None:
        self._link.close()
