"""Installing and removing the bridges of several agents, so that trouble with one does not stop the others."""

from __future__ import annotations

from dataclasses import dataclass, field

from handoff.adapters import registry
from handoff.adapters.base.agent import Agent
from handoff.adapters.support import bridges, sharing
from handoff.core.errors import Failure, Notice, explain
from handoff.core.messages import InstallProblem
from handoff.system import dirs


@dataclass
class Removal:
    """What `uninstall` did."""

    # The programs whose bridge is gone.
    removed: list[str] = field(default_factory=list)
    # For each file that keeps its bridge, why.
    shared: dict[str, str] = field(default_factory=dict)
    problems: list[Notice] = field(default_factory=list)


def install(agent: Agent) -> tuple[bool, InstallProblem | None]:
    """Install the agent's bridge. Return whether anything changed, and what could not be done."""
    try:
        return agent.bridge.install(), None
    except bridges.ReadOnly as failure:
        return False, InstallProblem(failure.notice, failure.additions)
    except (Failure, OSError) as error:
        return False, InstallProblem(explain(error, "this machine"))


def refresh(agent: Agent) -> None:
    """Bring the bridge up to date before a handoff. One in a read-only file is used as it is."""
    try:
        agent.bridge.install()
    except bridges.ReadOnly:
        if not agent.bridge.installed():
            raise
    sharing.claim(agent.bridge.file)


def uninstall(shared_too: bool) -> Removal:
    """Remove this machine's hook script and every bridge, except one that another machine may rely on."""
    removal = Removal()
    agents = registry.agents()
    # Decided for all first, since two agents may have one file.
    reasons = {agent.name: "" if shared_too else sharing.why_shared(agent.bridge.file) for agent in agents}
    installed = {agent.name for agent in agents if is_installed(agent)}
    for agent in agents:
        try:
            sharing.note_uninstall(agent.bridge.file, for_all=shared_too)
            if reasons[agent.name]:
                removal.shared[dirs.short(agent.bridge.file)] = reasons[agent.name]
                continue
            agent.bridge.uninstall()
            if agent.name in installed and agent.program.word not in removal.removed:
                removal.removed.append(agent.program.word)
        except bridges.ReadOnly:
            message = f"The bridge stays in {agent.bridge.file}, which is read-only. It does nothing without handoff."
            removal.problems.append(Notice("settings_read_only", message, "Take it out where you generate that file."))
        except (Failure, OSError) as error:
            removal.problems.append(explain(error, "this machine"))
    bridges.remove_hook_script()
    return removal


def why_missing(agent: Agent) -> str:
    """Return why an agent has no bridge, or nothing if the user may have left it out on purpose."""
    path = agent.bridge.file
    if sharing.was_installed_here(path):
        return f"the bridge has been taken out of {dirs.short(path)}"
    return f"no bridge, since {dirs.short(path)} is read-only" if bridges.is_read_only(path) else ""


def is_installed(agent: Agent) -> bool:
    """Return whether the agent has the bridge, in a file that can be read."""
    try:
        return agent.bridge.installed()
    except Failure:
        return False
