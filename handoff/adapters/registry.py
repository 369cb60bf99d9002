"""The agents that handoff knows."""

from __future__ import annotations

import importlib
import os
from collections.abc import Mapping

from handoff.adapters.base import Agent
from handoff.system import dirs, files

# Imported late: most commands need one adapter, or none.
_CLASSES = {"opencode2": "OpenCode2", "opencode": "OpenCode", "claude": "Claude", "codex": "Codex", "pi": "Pi"}


def agent(name: str, variables: Mapping[str, str] | None = None) -> Agent:
    kind: type[Agent] = getattr(importlib.import_module(f"handoff.adapters.{name}"), _CLASSES[name])
    environment = {**os.environ, **(variables or {})}
    if (remembered := dirs.cache() / "path").exists():
        environment["PATH"] = f"{environment.get('PATH', os.defpath)}:{os.fsdecode(remembered.read_bytes())}"
    return kind(environment)


def remember_path() -> None:
    """An agent's own shell, from which a handoff may be started, can have a PATH that does not find the agent."""
    files.write(dirs.cache() / "path", os.environ.get("PATH", os.defpath))


def agents() -> list[Agent]:
    return [agent(name) for name in _CLASSES]
