"""Asking the workstations about running handoffs, and settling what is owed to them on the way."""

from __future__ import annotations

import time

from handoff.core import messages
from handoff.core.errors import Failure, LinkLost
from handoff.core.records import Handoff
from handoff.core.states import Phase
from handoff.laptop.handoffs import pending
from handoff.link import client
from handoff.link.client import Link
from handoff.store import workstations
from handoff.store.laptop_journal import LaptopJournal

# The last known answer is better than a long wait.
_LOGIN_SECONDS = 2.0


class Inquiry:
    """Its connections stay open until the outermost `with` ends."""

    def __init__(self, journal: LaptopJournal, patient: bool = False) -> None:
        self._journal, self._depth, self._patient = journal, 0, patient
        self._links: dict[str, Link] = {}
        self._retry: dict[str, float] = {}

    def __enter__(self) -> Inquiry:
        self._depth += 1
        return self

    def __exit__(self, *_: object) -> None:
        self._depth -= 1
        if not self._depth:
            for link in self._links.values():
                link.close()

    def links(self, names: list[str]) -> dict[str, Link]:
        """To those of the workstations that are enrolled. They log in side by side."""
        known = {name: workstation for name, workstation in workstations.enrolled().items() if name in names}
        for name, workstation in known.items():
            if name not in self._links or (self._links[name].broken and time.monotonic() > self._retry.get(name, 0)):
                seconds = (
                    client.LOGIN_SECONDS if self._patient else _LOGIN_SECONDS + 2 * client.last_login_seconds(name)
                )
                self._links[name] = Link(workstation, seconds)
        return {name: self._links[name] for name in known}

    def refresh(self, handoffs: list[Handoff]) -> dict[str, Failure]:
        """Record the answers. Gives the reason for each handoff that could not be asked about."""
        failed: dict[str, Failure] = {}
        self.links([handoff.workstation for handoff in handoffs])
        for name in {handoff.workstation for handoff in handoffs}:
            theirs = [handoff for handoff in handoffs if handoff.workstation == name]
            try:
                workstations.choose(name)
                self._ask(self._links[name], theirs)
            except Failure as failure:
                if time.monotonic() > self._retry.get(name, 0):
                    # A server may ban an address for failed logins.
                    self._retry[name] = time.monotonic() + (3 if isinstance(failure, LinkLost) else 120)
                failed |= {handoff.id: failure for handoff in theirs}
        return failed

    def _ask(self, link: Link, handoffs: list[Handoff]) -> None:
        pending.settle(self._journal, link)
        asked = {handoff.id: handoff for handoff in handoffs if handoff.phase is Phase.RUNNING}
        if not asked:
            return
        for id, report in link.call(messages.Observe(list(asked))).items():
            with self._journal.edit(id) as handoff:
                if (handoff.phase, handoff.attempt) == (Phase.RUNNING, asked[id].attempt):
                    handoff.report, handoff.reported = report, time.time()
