"""Ending a handoff's processes on the workstation, and no others."""

from __future__ import annotations

from handoff.core.errors import Failure
from handoff.endpoint.stay import RUN_VARIABLE, Stay
from handoff.system import processes
from handoff.system.birth import birth


def end_agent(stay: Stay) -> None:
    """What the launcher started."""
    recorded = stay.guest().processes
    _end(stay, lambda: _trees({int(pid) for pid, born in recorded.items() if birth(int(pid)) == born}))


def end_everything(stay: Stay, sessions: list[str]) -> None:
    """Also whatever else runs these sessions, and what their tools left running."""
    agent, recorded = stay.agent, stay.guest().processes
    ids = {member for session in sessions for member in agent.family(session)}

    def select() -> set[int]:
        running = {process.pid: process for process in processes.own()}
        servers = {pid for pid, process in running.items() if agent.is_shared(process)}
        # A server that the agent started has passed our variable on to every session that it runs.
        shared = _trees(servers)
        holders = {pid for session in sessions if (pid := agent.pulse(session).pid) and pid not in servers}
        found = {int(pid) for pid, born in recorded.items() if birth(int(pid)) == born} | holders
        for pid, process in running.items():
            variables = process.environment()
            if pid in servers:
                continue
            if variables.get(agent.session_variable) in ids or (
                variables.get(RUN_VARIABLE) == stay.id and pid not in shared
            ):
                found.add(pid)
        return (_trees(found - shared) - shared | _trees(found & shared)) - set(processes.ancestors())

    _end(stay, select)


def _trees(pids: set[int]) -> set[int]:
    return pids | {child.pid for child in processes.descendants(pids)} if pids else set()


def _end(stay: Stay, select: processes.Selection) -> None:
    if not processes.end(select):
        message = f"A process of {stay.agent.label} on the workstation cannot be ended."
        raise Failure("still_running", message, "End it there by hand.")
