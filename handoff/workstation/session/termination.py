"""Ending a handoff's processes on the workstation, and no others."""

from __future__ import annotations

import os

from handoff.adapters.base.info import RUN_VARIABLE
from handoff.core.errors import Failure
from handoff.system import jobs, processes
from handoff.system.birth import birth
from handoff.workstation.session.hosted import HostedHandoff


def _started_by_launcher(hosted: HostedHandoff) -> set[int]:
    """Return the pids that the launcher has recorded, except any that another process has since been given."""
    return {int(pid) for pid, born in hosted.record().pane.processes.items() if birth(int(pid)) == born}


def end_agent(hosted: HostedHandoff) -> None:
    """End what the launcher has started."""
    _end(hosted, lambda: processes.with_descendants(_started_by_launcher(hosted)))


def end_everything(hosted: HostedHandoff, sessions: list[str]) -> None:
    """End the agent, whatever else runs these sessions, and what their tools have left running."""
    agent = hosted.agent
    home = os.environ["HOME"]
    ids = {member for session in sessions for member in agent.history.family(session)}

    def select() -> set[int]:
        """Return the pids to end now. A server that other sessions use too is spared."""
        running = {process.pid: process for process in processes.own()}
        servers = {pid for pid, process in running.items() if agent.program.is_shared(process)}
        # A server that the agent started has passed our variable on to every session that it runs.
        shared = processes.with_descendants(servers)
        # The processes that have one of the sessions open, such as an agent that the user resumed by hand.
        holders = {pid for session in sessions if (pid := agent.sessions.state(session).pid) and pid not in servers}
        found = _started_by_launcher(hosted) | holders
        for pid, process in running.items():
            variables = process.environment()
            if pid in servers:
                continue
            # Under another home the same id is another copy: one machine may be both laptop and workstation.
            by_session = variables.get(agent.program.session_variable) in ids and variables.get("HOME") == home
            if by_session or (variables.get(RUN_VARIABLE) == hosted.id and pid not in shared):
                found.add(pid)
        # A process whose environment cannot be read is found by its folder.
        found |= jobs.hidden_orphans(hosted.root, found) | jobs.hidden_commands(servers, hosted.root)
        spared = {*servers, *processes.ancestors()}
        # Add children and process groups. Below a server, start only from those that were found to be this handoff's.
        own = jobs.with_relatives(found - shared, spared) - shared
        return own | jobs.with_relatives(found & shared, spared)

    _end(hosted, select)


def _end(hosted: HostedHandoff, select: processes.Selection) -> None:
    if not processes.end(select):
        message = f"A process of {hosted.agent.label} on the workstation cannot be ended."
        raise Failure("still_running", message, "End it there by hand.")
