"""The end that gives a session up: it fences the session, waits until it has stopped, and exports its history."""

from __future__ import annotations

import math
import shutil
import time
from collections.abc import Callable
from pathlib import Path

from handoff.adapters.base import presence
from handoff.adapters.base.agent import Agent
from handoff.core.errors import Notice
from handoff.core.session import Activity, SessionState
from handoff.core.text import one_line
from handoff.git import objects
from handoff.shipment.folder import COMPANIONS
from handoff.store import board, fences
from handoff.store.fences import Fence
from handoff.system import deadlines, dirs


class Source:
    """A session that leaves this machine, with the companions that leave with it."""

    def __init__(self, agent: Agent, sessions: list[str]) -> None:
        """Take the ids of the sessions that leave. The first is the handoff's own."""
        self._agent = agent
        self._sessions = sessions

    def fence(self, fence: Fence, interrupt: bool, since: float) -> None:
        """Fence every session. A fork that was made after `since` inherits the fence."""
        for session in self._sessions:
            fences.put(self._agent.name, session, fence, interrupt=interrupt, since=since)

    def fence_forks(self, since: float) -> list[str]:
        """Fence the forks that were made after `since`, but before there was a fence to inherit, and list them."""
        family = list(self._sessions)
        for record in presence.open_records(self._agent.name):
            origin, made = record.get("origin") or ("", 0)
            if origin in family and made >= since:
                board.inherit(self._agent.name, record["session"], origin, made)
                family.append(record["session"])
        return family[len(self._sessions) :]

    def stop(self, interrupt: bool, waited: float, ending: bool = False) -> SessionState | None:
        """Ask each fenced session to stop. Return what one of them is still doing, or None once all have stopped.

        `waited` is the time since the fence. `ending` says that the agent itself will be ended afterwards.
        """
        states = [self._agent.sessions.stop(session, interrupt, waited, ending=ending) for session in self._sessions]
        return next((state for state in states if state is not None), None)

    def export(self, folder: Path, exported: dict[str, Path] | None = None) -> None:
        """Write the histories into a folder, ready for packing. Those in `exported` have left the agent already."""
        shutil.rmtree(folder, ignore_errors=True)
        for session in self._sessions:
            target = folder if session == self._sessions[0] else folder / COMPANIONS / session
            if exported and session in exported:
                shutil.copytree(exported[session], target, copy_function=objects.link_or_copy)
            else:
                self._agent.transfer.export(session, dirs.private(target))


def wait_until_stopped(
    stop: Callable[[float], SessionState | None],
    show: Callable[[str], None] = lambda _: None,
    seconds: float = math.inf,
) -> SessionState | None:
    """Call `stop` with the time waited until it returns None. After `seconds`, return what is still going on."""
    started = time.monotonic()
    while True:
        waited = time.monotonic() - started
        state = stop(waited)
        if state is None or waited > seconds:
            return state
        show(_describe_wait(state))
        # Most sessions stop at once, and the user is waiting.
        deadlines.sleep(0.015 if waited < 2 else 0.1)


def _describe_wait(state: SessionState) -> str:
    if state.activity is Activity.RUNNING_TOOL:
        return f"waiting for {one_line(state.detail, 120)}"
    if state.activity is Activity.WAITING_INPUT:
        return f"waiting for the agent's question to be dismissed: {one_line(state.detail, 120)}"
    return "waiting for the turn to stop"


def dropped_question(question: str) -> Notice:
    """Return the warning for a question of the agent's that the fence has withdrawn."""
    message = f"The agent was waiting for your answer, and the question was withdrawn: {one_line(question, 300)}"
    return Notice("question_dropped", message, "Nothing was approved. The agent has been told, and may ask again.")
