"""Telling whether a command runs inside an agent's session, and starting something that does not."""

from __future__ import annotations

import os
import re

from handoff.adapters import registry
from handoff.adapters.base import presence
from handoff.adapters.base.info import RUN_VARIABLE
from handoff.adapters.base.program import Program
from handoff.adapters.registry import INFOS
from handoff.core.errors import Failure
from handoff.core.session import Activity
from handoff.sessions import discovery
from handoff.system import processes
from handoff.system.processes import Process

# An agent or its bridge gives one of these to the commands that a session runs.
SESSION_VARIABLES = ("HANDOFF_CALLER", *dict.fromkeys(info.session_variable for info in INFOS))


def inside_session() -> bool:
    """Return whether this command's variables name a session."""
    return any(os.environ.get(name) for name in SESSION_VARIABLES)


def is_an_agent() -> bool:
    """Return whether an agent runs this command. Its ancestors count too, since a command can unset its variables."""
    if inside_session() or os.environ.get(RUN_VARIABLE):
        return True
    agents = registry.agents()
    between: list[Process] = []
    for process in filter(None, map(processes.find, processes.ancestors())):
        if any(_runs_for_a_session(agent.program, process, between) for agent in agents):
            return True
        between.append(process)
    return False


def _runs_for_a_session(program: Program, ancestor: Process, between: list[Process]) -> bool:
    """Return whether an ancestor is this agent's, and did not start this command as a terminal of the user's.

    An app's terminal is a child of the same server as the agent's tools. It names no session, and is either an
    interactive shell, or runs while no session does. `between` are the nearer ancestors, the nearest first.
    """
    records = [each for each in presence.records(program.name) if each["pid"] == ancestor.pid and presence.alive(each)]
    if not (records or program.runs_sessions(ancestor) or program.is_shared(ancestor)):
        return False
    is_hosted = program.host_of(ancestor) or any("host" in record.get("launch", {}) for record in records)
    if not (is_hosted and program.starts_terminals):
        return True
    if any(process.environment().get(name) for process in between for name in SESSION_VARIABLES):
        return True
    is_at_work = any(record["activity"] != Activity.IDLE for record in records)
    return is_at_work and not (between and _is_interactive_shell(between[-1]))


def _is_interactive_shell(process: Process) -> bool:
    """Return whether this is a shell that was given no command or script, and we run on a terminal."""
    has_only_flags = all(
        re.fullmatch(r"-[il]+|--(login|interactive|noprofile|norc)", word) for word in process.argv[1:]
    )
    is_shell = process.argv[0].endswith(("sh", "/nu"))
    return is_shell and has_only_flags and any(map(os.isatty, (0, 1, 2)))


def require_user(what: str) -> None:
    """Refuse a command that an agent runs, so that no agent steers another or approves itself."""
    if is_an_agent():
        message = f"Only the user can {what}, and this command runs inside an agent's session."
        raise Failure("user_only", message, "Run it in a terminal of your own.")


def outside_session() -> dict[str, str]:
    """Return the environment for a process of ours, which must not be taken for one of the session's jobs."""
    return {name: value for name, value in os.environ.items() if name not in SESSION_VARIABLES}


def is_one_of(*ids: str) -> bool:
    """Return whether one of these sessions runs this command. It cannot wait for a handoff that waits for it."""
    calling = discovery.calling() if inside_session() else None
    return calling is not None and calling.id in ids
