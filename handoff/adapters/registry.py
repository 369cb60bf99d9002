"""The agents that handoff knows, and the way to get each one's adapter.

An adapter is imported only when it is asked for: a hook needs none, and most commands need one.
"""

from __future__ import annotations

from handoff.adapters import claude, codex, copilot, omp, opencode, opencode2, pi

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Mapping
    from pathlib import Path
    from typing import Any

    from handoff.adapters.base.agent import Agent
    from handoff.adapters.support.hook_events import Dialect

INFOS = (opencode2.INFO, opencode.INFO, claude.INFO, codex.INFO, copilot.INFO, omp.INFO, pi.INFO)
# For each agent whose bridge is a command: the class in its hooks.py.
_DIALECTS = {"claude": "ClaudeDialect", "codex": "CodexDialect", "copilot": "CopilotDialect"}


def agent(name: str, variables: Mapping[str, str] | None = None, hosted: Path | None = None) -> Agent:
    """Return the adapter of the agent with this name.

    `variables` are laid over our environment, and may select another home of the agent. `hosted` is the folder of a
    handoff on the workstation, for what the agent keeps apart from the user's.
    """
    build: Callable[[Mapping[str, str], Path | None], Agent] = _load(name, "agent", "build")
    return build(variables or {}, hosted)


def _load(name: str, module: str, member: str) -> Any:
    """Import a module from an agent's folder, which has the agent's name, and return one of its members."""
    if name not in (info.name for info in INFOS):
        raise KeyError(name)
    # Unlike importlib, this needs no further module at a hook's start.
    return getattr(__import__(f"handoff.adapters.{name}.{module}", fromlist=[member]), member)


def agents() -> list[Agent]:
    """Return the adapter of every agent, installed or not."""
    return [agent(info.name) for info in INFOS]


def dialect(name: str) -> type[Dialect]:
    """Return the class that reads the hook events of an agent whose bridge is a command."""
    found: type[Dialect] = _load(name, "hooks", _DIALECTS[name])
    return found
