"""Finding the agents' processes that a fence would not stop, because they run without handoff's bridge."""

from __future__ import annotations

from pathlib import Path

from handoff.adapters import installer, other_homes, registry
from handoff.adapters.base.agent import Agent
from handoff.core.errors import Failure
from handoff.core.session import Session
from handoff.core.text import some
from handoff.system import dirs, retry
from handoff.system.processes import Process

# A process that has only just started may be about to load the bridge, or to show its session.
_LOADING_SECONDS = 4


def require_bridge(agent: Agent, session: Session, repos: list[Path]) -> None:
    """Refuse a session if its agent lacks the bridge, or a process without it may have the session open."""
    if not agent.bridge.installed():
        where = dirs.short(agent.bridge.file) + (f" (pid {session.state.pid})" if session.state.pid else "")
        message = f"{agent.label} has no handoff bridge in {where}, so the session could not be fenced."
        raise Failure("bridge_missing", message, f"Run `handoff install`. {agent.bridge.reload_advice}".strip())
    installer.refresh(agent)
    is_loaded = retry.until(lambda: not agent.bridge.unfenceable(session, repos), _LOADING_SECONDS, 0.2)
    if not is_loaded and (running := agent.bridge.unfenceable(session, repos)):
        raise _cannot_be_fenced(agent, running)


def unseen_processes() -> dict[Process, tuple[Agent, Failure]]:
    """Return each process of an agent that shows no session to move, with its agent and the reason."""
    if retry.until(lambda: not _unseen_now(), _LOADING_SECONDS, 0.5):
        return {}
    return _unseen_now()


def _unseen_now() -> dict[Process, tuple[Agent, Failure]]:
    agents = registry.agents() + other_homes.others()
    unseen: dict[Process, tuple[Agent, Failure]] = {}
    for agent, process in other_homes.without_history(agents):
        message = f"{agent.label} (pid {process.pid}) is at work on a session that it has not saved, which cannot move."
        unseen[process] = agent, Failure("unknown_session", message, "Let it finish or quit it, then try again.")
    for agent in agents:
        for process in agent.bridge.unseen():
            in_its_home = registry.agent(agent.name, agent.program.home_of(process))
            unseen.setdefault(process, (in_its_home, _cannot_be_fenced(in_its_home, [process])))
    return unseen


def _cannot_be_fenced(agent: Agent, running: list[Process]) -> Failure:
    pids = some([str(process.pid) for process in running])
    message = f"{agent.label} is running here without handoff's bridge (pid {pids}), so it cannot be fenced."
    advice = agent.bridge.reload_advice or f"Restart {agent.label} with its hooks on."
    hint = advice if installer.is_installed(agent) else f"Run `handoff install`. {advice}"
    return Failure("bridge_missing", message, hint)
