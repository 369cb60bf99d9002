"""One handoff's belongings on the workstation."""

from __future__ import annotations

from contextlib import AbstractContextManager
from functools import cached_property
from pathlib import Path

from handoff.adapters import presence, registry
from handoff.adapters.base import Agent
from handoff.core.records import Guest, Visit
from handoff.core.session import WORKTREES, Profile
from handoff.core.states import MAY_RUN, Stage
from handoff.store import board
from handoff.store.ledger import Ledger
from handoff.system import dirs, files, processes
from handoff.system.birth import birth

# Every process of the agent inherits this, with the handoff's id.
RUN_VARIABLE = "HANDOFF_RUN"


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
        """Sessions that the user has begun in the pane, as with /clear. They work in the same files."""
        started = [int(pid) for pid in self.guest().processes]
        pids = {*started, *(child.pid for child in processes.descendants(started))}
        found = [
            r["session"] for r in presence.open_records(self.agent.name) if r["pid"] in pids and not r.get("parent")
        ]
        return [id for id in dict.fromkeys(found) if id != self.visit().session and self.agent.mark(id)]

    @cached_property
    def cwd(self) -> Path:
        return self.root / self.visit().cwd_place

    @cached_property
    def agent(self) -> Agent:
        return registry.agent(self.visit().agent).hosting(self.folder)

    def lock(self, name: str) -> AbstractContextManager[int]:
        """An endpoint whose link died may still be at work beside a new one.

        "welcome" guards the admission, "files" worktrees and history, "pane" the making of the launcher, and "spawn"
        the start of a process.
        """
        return files.locked(self.folder / f"{name}.lock")

    def launcher_runs(self) -> bool:
        return files.claimed(self.folder / "launcher.lock")

    def agent_runs(self) -> bool:
        started = self.guest().processes
        return self.launcher_runs() and bool(started) and all(birth(int(pid)) == born for pid, born in started.items())

    def mind_fence(self) -> None:
        """The copy here is fenced unless one of the session's handoffs lets it run. A late request cannot undo that."""
        visit = self.visit()
        with files.locked(dirs.state() / "fence.lock"):
            if (guest := self.guest()).stage is not Stage.PAUSED:
                for other in guest.companions:
                    board.lift(visit.agent, other, self.id)
            guests = self.ledger.of_session(visit.agent, visit.session)
            if any(guest.stage in MAY_RUN for guest in guests):
                board.lift(visit.agent, visit.session)
            elif any(guest.imported for guest in guests) and not any(guest.stage is Stage.PAUSED for guest in guests):
                message = "The laptop has this session. `handoff start` there sends it here again."
                board.fence(visit.agent, visit.session, self.id, message)
            elif any(guest.stage is Stage.PAUSED for guest in guests):
                board.fence(visit.agent, visit.session, self.id, "This session is on its way back to the laptop.")
