"""The agents that handoff knows."""

from __future__ import annotations

import importlib
import os
from collections.abc import Mapping

from handoff.adapters.base import Agent

# Imported late: most commands need one adapter, or none.
_CLASSES = {"opencode2": "OpenCode2", "opencode": "OpenCode", "claude": "Claude", "codex": "Codex", "pi": "Pi"}


def agent(name: str, variables: Mapping[str, str] | None = None) -> Agent:
    kind: type[Agent] = getattr(importlib.import_module(f"handoff.adapters.{name}"), _CLASSES[name])
    return kind({**os.environ, **(variables or {})})


def agents() -> list[Agent]:
    return [agent(name) for name in _CLASSES]
