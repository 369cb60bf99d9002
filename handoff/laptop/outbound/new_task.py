"""Beginning a task on the workstation: a session with no turn yet is made here, and leaves as any other does."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from handoff.adapters import installed, registry
from handoff.adapters.base.agent import Agent
from handoff.core.errors import Failure
from handoff.core.laptop_record import Handoff
from handoff.core.phases import Phase
from handoff.core.text import one_line
from handoff.git.run import top_level
from handoff.laptop.outbound.begin import StartOptions, start_one
from handoff.sessions import caller, discovery, layout
from handoff.store import settings
from handoff.store.laptop_journal import LaptopJournal


def begin(journal: LaptopJournal, name: str | None, options: StartOptions) -> Handoff:
    """Make a session of the named agent in the current folder, and begin its handoff."""
    caller.require_user("begin a task on the workstation")
    cwd = Path.cwd().resolve()
    title = one_line((options.prompt or "").strip().partition("\n")[0], 80)
    # Fail now if the folder cannot travel, before a session is made.
    layout.around(cwd, settings.load(), options.group, None, options.folders)
    agent = _named(name) if name else _last_used(cwd)
    agent.program.require()
    id = agent.transfer.create(cwd, title)
    session = agent.sessions.find(id)
    try:
        if session is None:
            raise Failure("agent_failed", f"{agent.label} did not take a new session.", "Begin it in the agent itself.")
        return start_one(journal, replace(session, title=title), replace(options, new=True))
    except (Failure, KeyboardInterrupt):
        agent.transfer.erase(id)
        raise


def erase_if_unused(handoff: Handoff) -> None:
    """Take the empty session out again if it never ran anywhere."""
    if handoff.phase is Phase.ENDED and not handoff.granted:
        with suppress(Failure):
            registry.agent(handoff.spec.agent, handoff.environment).transfer.erase(handoff.spec.session)


def _named(name: str) -> Agent:
    """Return the agent of this name. Two major versions may share a program's name, which means the installed one."""
    named = [agent for agent in reversed(registry.agents()) if name in (agent.name, agent.program.word)]
    if not named:
        names = ", ".join(sorted(info.name for info in registry.INFOS))
        raise Failure("which_agent", f"No agent is named {name!r}.", f"Use one of: {names}.")
    return next((agent for agent in named if agent.program.path()), named[0])


def _last_used(cwd: Path) -> Agent:
    """Return the agent that was last used in this folder, or else in its repo."""
    root = top_level(cwd) or cwd
    here = [each for each in discovery.recent(200) if Path(each.cwd).resolve().is_relative_to(root)]
    if not here:
        names = ", ".join(agent.name for agent in installed.present())
        raise Failure("which_agent", "No agent has been used in this folder yet.", f"Add --agent with one of: {names}.")
    return registry.agent(max(here, key=lambda each: (Path(each.cwd) == cwd, each.updated)).agent)
