"""What every step of a worker has to hand: the journal, the agent, the links and the progress file."""

from __future__ import annotations

import time
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

from handoff.adapters import registry
from handoff.adapters.base.agent import Agent
from handoff.core.errors import Failure
from handoff.core.laptop_record import Handoff
from handoff.core.phases import Phase
from handoff.core.session import Session
from handoff.laptop.handoffs import pending, wake
from handoff.laptop.handoffs.progress import Reporter
from handoff.link.client import Link
from handoff.store import workstations
from handoff.store.laptop_journal import LaptopJournal
from handoff.system import deadlines, dirs


def _dial(workstation: str, alone: bool) -> Link:
    return Link(workstations.choose(workstation), alone=alone)


class StepContext:
    """One worker's belongings, which last from step to step."""

    def __init__(
        self, journal: LaptopJournal, id: str, reporter: Reporter, dial: Callable[[str, bool], Link] = _dial
    ) -> None:
        """Begin with no link. `dial` is given a workstation's name and `alone`, and begins a login to it."""
        self.journal = journal
        self.id = id
        self.reporter = reporter
        self.folder = dirs.handoff(id)
        self._dial = dial
        self._links: list[Link] = []
        self._main: Link | None = None
        # The link over which all that was pending has been sent.
        self._settled: Link | None = None
        # Whether the workstation has answered since the user began to wait.
        self.reached = False
        # How many logins have succeeded.
        self.logins = 0
        # Whether the first shipment is crossing, which `start --shallow` could cut short.
        self.is_sending_bulk = False

    def handoff(self) -> Handoff:
        """Return the handoff as the journal has it now."""
        return self.journal.get(self.id)

    @cached_property
    def agent(self) -> Agent:
        """The session's agent, in the home that the session uses."""
        handoff = self.handoff()
        return registry.agent(handoff.spec.agent, handoff.environment)

    def session(self, handoff: Handoff) -> Session:
        """Return the session as its agent has it now, in the folder that it leaves from."""
        session = self.agent.sessions.find(handoff.spec.session)
        if session is None:
            message = f"{self.agent.label} no longer has the session {handoff.spec.session}."
            raise Failure("unknown_session", message, "Run `handoff sessions`.")
        return replace(session, cwd=handoff.source_cwd, host=handoff.host)

    def dial(self, alone: bool = True) -> Link:
        """Begin a link, and return it without waiting. One that is `alone` has a login that ends with it."""
        deadlines.current().check()
        link = self._dial(self.handoff().workstation, alone)
        self._links = [*(other for other in self._links if not other.broken), link]
        return link

    def dial_main(self) -> Link:
        """Return the main link, and begin its login if there is none."""
        if self._main is None or self._main.broken:
            # A standby hangs up so that an idle machine may stop, which a shared login would put off.
            self._main = self.dial(alone=self.handoff().phase is Phase.STANDBY)
        return self._main

    def link(self) -> Link:
        """Return the main link, logged in, and with nothing pending for the workstation."""
        link = self.dial_main()
        if link is not self._settled:
            self.make_contact(link)
            self._settled = link
        self.reporter.trouble(None)
        return link

    def make_contact(self, link: Link) -> None:
        """Wait for a login, and send what is pending over it."""
        link.connected(lambda said: self.reporter.step(f"{link.workstation.name} says: {said}"))
        self.reached = True
        self.logins += 1
        # The record comes first: from here on the workstation may hold something that a rollback must clear.
        self.journal.record_contact(self.id)
        pending.settle(self.journal, link)

    def wake_workstation(self, dialled: float) -> None:
        """Wake the workstation, and wait until the main link has logged in. `dialled` is when the last try began."""
        name = self.handoff().workstation
        self.reporter.trouble(None)
        try:
            wake.run_and_wait(name, lambda: self.dial_main().connected(), dialled, self.reporter.step)
        finally:
            self.reporter.step("")
        self.reached = True
        self.reporter.advanced = time.monotonic()

    def is_main(self, link: Link | None) -> bool:
        """Return whether this is the main link, and has not ended."""
        return link is not None and link is self._main and not link.broken

    def is_online(self) -> bool:
        """Return whether the main link is up."""
        return self._main is not None and self._main.is_up

    def sleep(self, seconds: float, seen: Handoff) -> None:
        """Sleep, but wake as soon as a command has moved the handoff on from `seen`, or asked for it again."""
        end = time.monotonic() + seconds
        while (left := end - time.monotonic()) > 0:
            handoff = self.handoff()
            is_asked_again = handoff.request != seen.request or handoff.wake_allowed_at > seen.wake_allowed_at
            if handoff.step != seen.step or is_asked_again:
                return
            deadlines.current().check()
            self.journal.wait(left)

    def hang_up(self) -> None:
        """End every login."""
        for link in self._links:
            link.close()
        self._links = []
        self._main = None
