"""Finding the agents' processes that a fence would not stop, because they run without handoff's bridge."""

from __future__ import annotations

from pathlib import Path

from handoff.adapters import hosting, installer, other_homes, registry
from handoff.adapters.base.agent import Agent
from handoff.adapters.support import fence_check
from handoff.core.errors import Failure
from handoff.core.laptop_record import Handoff
from handoff.core.session import TERMINAL, Session
from handoff.core.text import some
from handoff.system import dirs, retry
from handoff.system.processes import Process

# A process that has only just started may be about to load the bridge, or to show its session.
_LOADING_SECONDS = 4
ADVICE_FOR_A_HOST = "Restart it with your own hooks and plugins on. If it never loads them, quit it and try again."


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


def require_obedience(agent: Agent, handoff: Handoff, max_age: float) -> None:
    """Refuse a session whose agent would not obey a fence here. An answer younger than `max_age` is good enough."""
    session, cwd = handoff.spec.session, Path(handoff.source_cwd)
    # A refusal never rests on a remembered answer.
    if fence_check.fault_of_session(agent, session, cwd, max_age) and (
        fault := fence_check.fault_of_session(agent, session, cwd, max_age=0)
    ):
        name = hosting.described(agent, handoff.host)
        message = f"{name} would not obey handoff's fence on this laptop: {fault}."
        hint = "Correct that, then try again. `handoff doctor` checks it."
        raise Failure("bridge_missing", message, hint if handoff.host == TERMINAL else ADVICE_FOR_A_HOST)


def unseen_processes() -> dict[Process, tuple[Agent, Failure]]:
    """Return each process of an agent that shows no session to move, with its agent and the reason."""
    if retry.until(lambda: not unseen_now(), _LOADING_SECONDS, 0.5):
        return {}
    return unseen_now()


def unseen_now() -> dict[Process, tuple[Agent, Failure]]:
    """Return the same, with no wait for a process that is still starting."""
    agents = registry.agents() + other_homes.others()
    unseen: dict[Process, tuple[Agent, Failure]] = {}
    for agent, process in other_homes.without_history(agents):
        name = hosting.described(agent, agent.program.host_of(process))
        message = f"{name} (pid {process.pid}) is at work on a session that it has not saved, which cannot move."
        unseen[process] = agent, Failure("unknown_session", message, "Let it finish or quit it, then try again.")
    for agent in agents:
        for process in agent.bridge.unseen():
            in_its_home = registry.agent(agent.name, agent.program.home_of(process))
            unseen.setdefault(process, (in_its_home, _cannot_be_fenced(in_its_home, [process])))
    return unseen


def _cannot_be_fenced(agent: Agent, running: list[Process]) -> Failure:
    pids = some([str(process.pid) for process in running])
    host = agent.program.host_of(running[0])
    name = hosting.described(agent, host)
    message = f"{name} is running here without handoff's bridge (pid {pids}), so it cannot be fenced."
    advice = agent.bridge.reload_advice or f"Restart {agent.label} with its hooks on."
    if host:
        advice = ADVICE_FOR_A_HOST
    hint = advice if installer.is_installed(agent) else f"Run `handoff install`. {advice}"
    return Failure("bridge_missing", message, hint)
