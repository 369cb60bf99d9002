"""Which agents this machine has, and whether each is signed in and has a working bridge."""

from __future__ import annotations

from concurrent.futures import ThreadPoolExecutor
from itertools import compress
from pathlib import Path

from handoff.adapters import registry
from handoff.adapters.base import presence
from handoff.adapters.base.agent import Agent
from handoff.adapters.support import bridges, fence_check
from handoff.core.errors import Failure
from handoff.core.messages import AgentFacts


def present() -> list[Agent]:
    """List the agents that are installed. One whose program does not even start counts as absent."""

    def found(agent: Agent) -> bool:
        try:
            return bool(agent.program.path() and agent.program.version())
        except Failure:
            return False

    agents = registry.agents()
    with ThreadPoolExecutor(len(agents)) as pool:
        return list(compress(agents, pool.map(found, agents)))


def facts(agents: list[Agent], ask_sign_in: bool, cwd: Path | None = None) -> list[AgentFacts]:
    """Return each agent's version, sign-in and bridge, asking them all at once.

    Given a folder, each is also asked whether it would obey a fence there.
    """

    def one(agent: Agent) -> AgentFacts:
        try:
            return examine(agent)
        except Failure as failure:
            # Such as a settings file that cannot be read, which says nothing of the other agents.
            return AgentFacts(agent.name, agent.label, agent.program.version(), True, None, failure.notice.message)

    def examine(agent: Agent) -> AgentFacts:
        loaded = {process.pid: presence.bridge_of(agent.name, process.pid) for process in agent.program.processes()}
        # Each question takes a start of the agent.
        with ThreadPoolExecutor(1) as pool:
            fault = pool.submit(lambda: _fault(agent, cwd) if agent.bridge.installed() else "")
            signed_in = agent.program.signed_in() if ask_sign_in else None
        return AgentFacts(
            agent.name,
            agent.label,
            agent.program.version(),
            agent.bridge.installed(),
            signed_in,
            fault=fault.result(),
            loaded=any(loaded.values()) or bool(presence.open_records(agent.name)),
            unbridged=[process.pid for process in agent.bridge.unbridged()],
            outdated=[pid for pid, version in loaded.items() if version not in (None, bridges.version())],
            keychain_fix=agent.program.keychain_fix() if signed_in is False else "",
        )

    with ThreadPoolExecutor() as pool:
        return list(pool.map(one, agents))


def _fault(agent: Agent, cwd: Path | None) -> str:
    """Return why the bridge cannot run, or would be skipped in this folder or by a running process."""
    found = bridges.hook_script_fault()
    if found or cwd is None:
        return found
    if found := fence_check.fault(agent, cwd):
        return f"would not obey a fence: {found}"
    for process in agent.program.processes():
        if found := fence_check.fault(agent, Path(process.cwd() or cwd), process):
            return f"pid {process.pid} would not obey a fence: {found}"
    return ""
