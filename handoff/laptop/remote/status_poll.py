"""Asking the workstations about running handoffs, and sending what is pending for them on the way."""

from __future__ import annotations

import time

from handoff.core import messages
from handoff.core.errors import Failure, LinkLost
from handoff.core.laptop_record import Handoff
from handoff.core.phases import Phase
from handoff.laptop.handoffs import pending
from handoff.link import login_times
from handoff.link.client import Link
from handoff.store import workstations
from handoff.store.laptop_journal import LaptopJournal

# The last known answer is better than a long wait.
_LOGIN_SECONDS = 2.0
_TUNNEL_LOGIN_SECONDS = 20.0
_REDIAL_SECONDS = 3
# A server may ban an address for failed logins.
_REDIAL_AFTER_REFUSAL_SECONDS = 120


class StatusPoll:
    """Links to the workstations for asking them again and again. They stay open until the `with` block ends."""

    def __init__(self, journal: LaptopJournal, patient: bool = False) -> None:
        """Begin with no links. Unless `patient`, a login may take twice as long as the last one, and a little more."""
        self._journal = journal
        self._patient = patient
        self._links: dict[str, Link] = {}
        # When each workstation that has failed may be dialled again.
        self._next_dial: dict[str, float] = {}

    def __enter__(self) -> StatusPoll:
        return self

    def __exit__(self, *_: object) -> None:
        for link in self._links.values():
            link.close()

    def links(self, names: list[str]) -> dict[str, Link]:
        """Return a link to each of these workstations that is enrolled. They log in side by side."""
        known = {name: workstation for name, workstation in workstations.enrolled().items() if name in names}
        for name, workstation in known.items():
            if name not in self._links or (self._links[name].broken and self._may_dial(name)):
                least = _TUNNEL_LOGIN_SECONDS if workstation.is_slow_to_reach else _LOGIN_SECONDS
                brief = least + 2 * login_times.last_login(name)
                self._links[name] = Link(workstation, None if self._patient else brief)
        return {name: self._links[name] for name in known}

    def refresh(self, handoffs: list[Handoff]) -> dict[str, Failure]:
        """Record the workstations' answers. Return the reason for each handoff that could not be asked about."""
        failures: dict[str, Failure] = {}
        self.links([handoff.workstation for handoff in handoffs])
        for name in {handoff.workstation for handoff in handoffs}:
            theirs = [handoff for handoff in handoffs if handoff.workstation == name]
            try:
                # This refuses one that is no longer enrolled.
                workstations.choose(name)
                self._ask(self._links[name], theirs)
            except Failure as failure:
                if self._may_dial(name):
                    pause = _REDIAL_SECONDS if isinstance(failure, LinkLost) else _REDIAL_AFTER_REFUSAL_SECONDS
                    self._next_dial[name] = time.monotonic() + pause
                failures |= {handoff.id: failure for handoff in theirs}
        return failures

    def _may_dial(self, name: str) -> bool:
        return time.monotonic() > self._next_dial.get(name, 0)

    def _ask(self, link: Link, handoffs: list[Handoff]) -> None:
        pending.settle(self._journal, link)
        running = {handoff.id: handoff for handoff in handoffs if handoff.phase is Phase.RUNNING}
        if running:
            for id, report in link.call(messages.Observe(list(running))).items():
                self._journal.record_report(running[id], report)
