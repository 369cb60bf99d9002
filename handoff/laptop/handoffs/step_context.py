"""What every step of the worker has to hand."""

from __future__ import annotations

import os
import time
from functools import cached_property

from handoff.adapters import registry
from handoff.adapters.base.agent import Agent
from handoff.core.records import Handoff
from handoff.core.states import Phase
from handoff.laptop.handoffs import pending, wakeup
from handoff.laptop.handoffs.progress import Reporter
from handoff.link.client import Link
from handoff.link.dial import Dial
from handoff.store import workstations
from handoff.store.laptop_journal import LaptopJournal
from handoff.system import build, dirs

_DIAL_KEEPS_SECONDS = 3


class StepContext:
    def __init__(self, journal: LaptopJournal, id: str, dials: list[Dial]) -> None:
        self.journal, self.id, self._dials = journal, id, dials
        self.folder, self.reporter = dirs.handoff(id), Reporter(id)
        self._links: list[Link] = []
        self._main: Link | None = None
        self._side: Link | None = None
        self._settled = False
        # Whether the workstation has answered this worker at all.
        self.reached = False

    def handoff(self) -> Handoff:
        return self.journal.get(self.id)

    @cached_property
    def agent(self) -> Agent:
        handoff = self.handoff()
        return registry.agent(handoff.spec.agent, handoff.environment)

    def _dial(self) -> Link:
        """A connection of its own. It logs in while the caller gets on with something else."""
        dial = self._dials.pop(0) if self._dials else None
        # The user may have been choosing a session meanwhile, and the network may have changed.
        if dial and time.time() > dial.began + _DIAL_KEEPS_SECONDS:
            dial.end()
            dial = None
        self._links.append(Link(workstations.choose(self.handoff().workstation), dial=dial))
        return self._links[-1]

    def dial_main(self) -> Link:
        if self._main is None or self._main.broken:
            self._main, self._settled = self._dial(), False
        return self._main

    def dial_side(self) -> Link:
        if self._side is None or self._side.broken:
            self._side = self._dial()
        return self._side

    def link(self) -> Link:
        """The main connection, logged in, with nothing owed to the workstation."""
        link = self.dial_main()
        if not self._settled:
            self.make_contact(link)
            self._settled = True
        self.reporter.trouble(None)
        return link

    def make_contact(self, link: Link) -> None:
        link.connected(lambda said: self.reporter.step(f"{link.workstation.name} says: {said}"))
        self.reached = True
        # Intent first: from here on the workstation may hold something that a rollback must clear.
        with self.journal.edit(self.id) as handoff:
            handoff.contacted = True
        pending.settle(self.journal, link)

    def is_connected(self, link: Link | None) -> bool:
        return link is not None and link is self._main and not link.broken

    @cached_property
    def _sleeper(self) -> wakeup.Sleeper:
        return wakeup.Sleeper(self.id)

    def sleep(self, seconds: float) -> None:
        """A command wakes a standby early."""
        if self.handoff().phase is Phase.STANDBY:
            self._sleeper.wait(seconds)
        else:
            time.sleep(seconds)

    def start_afresh(self) -> None:
        """In place of this process. That drops the step under way, wherever it is stuck."""
        self.hang_up()
        command = build.role_command("worker", self.id)
        os.execv(command[0], command)

    def hang_up(self) -> None:
        for link in self._links:
            link.close()
        while self._dials:
            self._dials.pop().end()
        self._links, self._main, self._side = [], None, None
