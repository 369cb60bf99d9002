"""Proving that an agent would obey a fence: that it loads the bridge in a folder, and that the bridge refuses.

A bridge that is on disk may still be skipped, for reasons that only the agent knows in full. So the agent is asked.
That takes a start of it, and the answer is remembered while the files that bear on it stay the same.
"""

from __future__ import annotations

import os
from pathlib import Path

from handoff.adapters.base.agent import Agent
from handoff.adapters.base.answer_cache import DAY_SECONDS, remembered
from handoff.adapters.support import bridges
from handoff.core.errors import Failure
from handoff.system import processes
from handoff.system.processes import Process


def fault(agent: Agent, cwd: Path, process: Process | None = None, max_age: float = DAY_SECONDS) -> str:
    """Return why a session in this folder would not obey its fence, or nothing if it would.

    `process` is the one that has the session open, whose flags count too. An answer older than `max_age` is not used.
    """
    bridge = agent.bridge
    cwd = next(folder for folder in (cwd, *cwd.parents) if folder.is_dir())
    try:
        if not bridge.installed():
            return f"the bridge is not in {bridge.file}"
        bridges.upgrade_hook_script()
        launch = bridge.launch_of(process)
        sources = [Path(agent.program.require()), bridges.hook_script(), *bridge.sources(cwd, launch)]
        question = f"fence of {agent.name} {launch} {[os.access(path, os.X_OK) for path in sources[:2]]}"
        return remembered(question, sources, lambda: bridge.fault(cwd, launch), max_age)
    except Failure as failure:
        return failure.notice.message.removesuffix(".")
    except OSError as error:
        return str(error)


def fault_of_session(agent: Agent, id: str, cwd: Path, max_age: float = DAY_SECONDS) -> str:
    """Return why this session would not obey its fence, in the process that has it open or when it is next resumed."""
    pid = agent.sessions.state(id).pid
    process = processes.find(pid) if pid else None
    if process and pid in [each.pid for each in agent.bridge.unbridged()]:
        return f"pid {pid} has it open, and has not loaded the bridge"
    if agent.bridge.was_loaded_by(id, cwd):
        return ""
    holders: list[Process | None] = [process] if process else [None, *agent.bridge.possible_holders(id, cwd)]
    for holder in holders:
        if found := fault(agent, cwd, holder, max_age):
            return found
    return ""


def require_on_workstation(agent: Agent, cwd: Path) -> None:
    """Refuse a session that could not be fenced here when it goes home."""
    if not agent.bridge.is_checked_by_runner and fault(agent, cwd) and (found := fault(agent, cwd, max_age=0)):
        raise refusal_on_workstation(agent.label, found)


def refusal_on_workstation(label: str, fault: str) -> Failure:
    """Return the failure for a workstation whose agent would not obey a fence."""
    message = f"{label} would not obey handoff's fence on the workstation: {fault}."
    return Failure("bridge_missing", message, "Correct that there, then try again. `handoff doctor` checks it.")
