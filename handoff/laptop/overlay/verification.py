"""Judging the workstation's readback of a set-up, against how the same guards behave on the laptop."""

from __future__ import annotations

from functools import cached_property

from handoff.adapters.base.agent import Agent
from handoff.adapters.support import guards
from handoff.core.overlay import Item
from handoff.core.readback import Guard, Outcome, Readback
from handoff.core.session import Session
from handoff.system import processes


class Verification:
    """Judges one readback. A guard is run here only if it did not pass there, since it may write to the checkout."""

    def __init__(self, agent: Agent, session: Session, readback: Readback) -> None:
        self._agent = agent
        self._session = session
        self._readback = readback
        self._outcomes_here: dict[str, Outcome] = {}

    def fault(self, item: Item) -> str:
        """Return why the item does not hold on the workstation, or nothing if it does."""
        if reason := self._readback.missing.get(item.name):
            return reason
        for guard in item.check.guards:
            there = self._readback.outcomes.get(guard.key)
            if there is None or (guard.has_copy and not self._agent.program.stops_the_call(there)):
                continue
            if there != self._outcome_here(guard):
                what = "the repo's own copy of it" if guard.has_copy else "it"
                return f"on the workstation {what} {there.describe()}, unlike here"
        return ""

    def _outcome_here(self, guard: Guard) -> Outcome:
        """Try the guard on the laptop, at most once, and return how it took the call."""
        if guard.key not in self._outcomes_here:
            self._outcomes_here[guard.key] = guards.try_out(guard, self._environment)
        return self._outcomes_here[guard.key]

    @cached_property
    def _environment(self) -> dict[str, str]:
        """Return the environment of the session's hooks.

        The session's terminal may have more than this process has, such as an active virtual environment.
        """
        program = self._agent.program
        pid = self._session.state.pid
        process = processes.find(pid) if pid else None
        inherited = program.environment | (process.environment() if process else {})
        return inherited | program.guard_variables() | self._agent.settings.hook_variables(self._session)
