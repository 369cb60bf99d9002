"""Finding the further home folders that this user's running agents have, such as a second account's."""

from __future__ import annotations

from handoff.adapters import registry
from handoff.adapters.base import presence
from handoff.adapters.base.agent import Agent
from handoff.core.session import Activity
from handoff.system import processes
from handoff.system.processes import Process


def others() -> list[Agent]:
    """Return an adapter for each home of a running agent, except the one that our own environment selects."""
    found = []
    everyone = processes.own()
    for agent in registry.agents():
        program = agent.program
        running = program.agents_among(everyone)
        homes = {tuple(program.home_of(process).items()) for process in running}
        homes.discard(tuple(program.home_of(None).items()))
        found += [registry.agent(agent.name, dict(home)) for home in sorted(homes)]
    return found


def without_history(agents: list[Agent]) -> list[tuple[Agent, Process]]:
    """Return the processes at work on a session of which none of these homes has a history, as with `--no-session`."""
    found = []
    for name in dict.fromkeys(agent.name for agent in agents):
        homes = [agent for agent in agents if agent.name == name]
        for record in presence.open_records(name):
            if record["activity"] == Activity.IDLE or record.get("parent"):
                continue
            is_known = any(agent.sessions.find(record["session"]) for agent in homes)
            if not is_known and (process := processes.find(record["pid"])):
                found.append((homes[0], process))
    return found
