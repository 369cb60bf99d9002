"""One handoff's belongings on the workstation."""

from __future__ import annotations

from contextlib import AbstractContextManager
from functools import cached_property
from pathlib import Path

from handoff.adapters import presence, registry
from handoff.adapters.base import Agent
from handoff.core.records import Guest, Visit
from handoff.core.session import WORKTREES, Profile, Pulse
from handoff.core.states import MAY_RUN, Stage
from handoff.store import board
from handoff.store.ledger import Ledger
from handoff.system import dirs, files
from handoff.system.birth import birth

# Every process of the agent inherits this, with the handoff's id.
RUN_VARIABLE = "HANDOFF_RUN"
GOING_BACK = "This work is on its way back to the laptop."


class Stay:
    def __init__(self, ledger: Ledger, id: str) -> None:
        self.ledger, self.id = ledger, ledger.get(id).id

    @property
    def folder(self) -> Path:
        return dirs.guest(self.id)

    @property
    def root(self) -> Path:
        return dirs.worktrees(self.id)

    def guest(self) -> Guest:
        return self.ledger.get(self.id)

    def visit(self) -> Visit:
        return self.ledger.visit(self.id)

    def profile(self) -> Profile:
        return self.visit().profile.with_paths({WORKTREES: dirs.short(self.root)})

    def companions(self) -> list[str]:
        """Other sessions that were begun in the worktrees: the work under a new id, as after /bg, /fork or /clear."""
        guest, session = self.guest(), self.visit().session
        if guest.shelved or not guest.prompt:
            return guest.companions
        begun = [
            record["session"]
            for record in presence.records(self.agent.name)
            if Path(record.get("cwd") or "/").is_relative_to(self.root) and record.get("source") != "resume"
        ]
        new = [id for id in dict.fromkeys(begun + self.agent.strays(session)) if id not in (session, *guest.companions)]
        found = [id for id in new if self.agent.mark(id) and (own := self.agent.find(id)) and own.id == id]
        return guest.companions + [id for id in found if not self.ledger.of_session(self.agent.name, id)]

    def sessions(self) -> list[str]:
        return [self.visit().session, *self.companions()]

    def current(self) -> str:
        """The one of them that the work goes on in."""
        sessions, guest = self.sessions(), self.guest()
        if len(sessions) == 1:
            return sessions[0]
        if guest.stage is not Stage.ACCEPTED and guest.current:
            return guest.current
        found = [each for id in sessions if not self.agent.successor(id) and (each := self.agent.find(id))]
        return max(found, key=lambda each: (each.pulse.live, each.updated)).id if found else sessions[0]

    def mark_of_arrival(self, session: str) -> int:
        return self.guest().marks.get("arrived", 0) if session == self.visit().session else 0

    def pulse(self) -> Pulse:
        return presence.most_telling([self.agent.pulse(id) for id in self.sessions()])

    @cached_property
    def cwd(self) -> Path:
        return self.root / self.visit().cwd_place

    @cached_property
    def agent(self) -> Agent:
        return registry.agent(self.visit().agent).hosting(self.folder)

    def shelf(self, session: str) -> Path:
        """Where a history goes once the handoff is over."""
        return self.folder / ("shelf" if session == self.visit().session else f"shelf-{session}")

    def lock(self, name: str) -> AbstractContextManager[int]:
        """An endpoint whose link died may still be at work beside a new one.

        "welcome" guards the admission, "files" worktrees and history, "pane" the making of the launcher, and "spawn"
        the start of a process.
        """
        return files.locked(self.folder / f"{name}.lock")

    def launcher_runs(self) -> bool:
        return files.claimed(self.folder / "launcher.lock")

    def agent_runs(self) -> bool:
        """The one that the launcher started."""
        started = self.guest().processes
        return self.launcher_runs() and bool(started) and all(birth(int(pid)) == born for pid, born in started.items())

    def mind_fence(self) -> None:
        """The copy here is fenced unless one of the session's handoffs lets it run. A late request cannot undo that."""
        visit = self.visit()
        with files.locked(dirs.state() / "fence.lock"):
            if (guest := self.guest()).stage in MAY_RUN:
                for other in guest.companions:
                    board.lift(visit.agent, other, self.id)
            guests = self.ledger.of_session(visit.agent, visit.session)
            if any(guest.stage in MAY_RUN for guest in guests):
                board.lift(visit.agent, visit.session)
            elif any(g.imported and not g.shelved for g in guests) and not any(g.stage is Stage.PAUSED for g in guests):
                message = "The laptop has this session. `handoff start` there sends it here again."
                board.fence(visit.agent, visit.session, self.id, message, copy=True)
            elif any(guest.stage is Stage.PAUSED for guest in guests):
                board.fence(visit.agent, visit.session, self.id, GOING_BACK, copy=True)
