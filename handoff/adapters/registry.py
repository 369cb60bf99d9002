"""The agents that handoff knows. Each is imported late: a hook needs no adapter, and most commands need one."""

from __future__ import annotations

from handoff.adapters import claude, codex, copilot, omp, opencode, opencode2, pi

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping
    from pathlib import Path

    from handoff.adapters.base.agent import Agent
    from handoff.adapters.support.hook_events import Dialect

INFOS = (opencode2.INFO, opencode.INFO, claude.INFO, codex.INFO, copilot.INFO, omp.INFO, pi.INFO)


def agent(name: str, variables: Mapping[str, str] | None = None, hosted: Path | None = None) -> Agent:
    """`hosted` is the folder of a handoff on the workstation, for what the agent keeps apart from the user's."""
    match name:
        case "opencode2":
            from handoff.adapters.opencode2.agent import build
        case "opencode":
            from handoff.adapters.opencode.agent import build
        case "claude":
            from handoff.adapters.claude.agent import build
        case "codex":
            from handoff.adapters.codex.agent import build
        case "copilot":
            from handoff.adapters.copilot.agent import build
        case "omp":
            from handoff.adapters.omp.agent import build
        case "pi":
            from handoff.adapters.pi.agent import build
        case _:
            raise KeyError(name)
    return build(variables or {}, hosted)


def agents() -> list[Agent]:
    return [agent(info.name) for info in INFOS]


def dialect(name: str) -> type[Dialect]:
    """Of an agent whose bridge is a command."""
    match name:
        case "claude":
            from handoff.adapters.claude.hooks import ClaudeDialect

            return ClaudeDialect
        case "codex":
            from handoff.adapters.codex.hooks import CodexDialect

            return CodexDialect
        case "copilot":
            from handoff.adapters.copilot.hooks import CopilotDialect

            return CopilotDialect
    raise KeyError(name)
