"""Telling whether a command runs inside an agent's session, and starting something that does not."""

from __future__ import annotations

import os

from handoff.adapters import registry
from handoff.adapters.base import presence
from handoff.adapters.base.info import RUN_VARIABLE
from handoff.adapters.registry import INFOS
from handoff.core.errors import Failure
from handoff.laptop.sessions import discovery
from handoff.system import processes

# An agent or its bridge gives one of these to the commands that a session runs.
SESSION_VARIABLES = ("HANDOFF_CALLER", *dict.fromkeys(info.session_variable for info in INFOS))


def inside_session() -> bool:
    """Return whether this command's variables name a session."""
    return any(os.environ.get(name) for name in SESSION_VARIABLES)


def is_an_agent() -> bool:
    """Return whether an agent runs this command. Its ancestors count too, since a command can unset its variables."""
    if inside_session() or os.environ.get(RUN_VARIABLE):
        return True
    bridged = {record["pid"] for info in INFOS for record in presence.records(info.name) if presence.alive(record)}
    programs = [agent.program for agent in registry.agents()]
    return any(
        process.pid in bridged or any(each.runs_sessions(process) or each.is_shared(process) for each in programs)
        for process in filter(None, map(processes.find, processes.ancestors()))
    )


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
