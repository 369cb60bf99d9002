"""Putting the parts of the adapter for Codex together. The registry calls `build`."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from pathlib import Path

from handoff.adapters.base.agent import Agent
from handoff.adapters.codex.bridge import CodexBridge
from handoff.adapters.codex.history import CodexHistory
from handoff.adapters.codex.local_setup import CodexLocalSetup
from handoff.adapters.codex.program import CodexProgram
from handoff.adapters.codex.runner import CodexRunner
from handoff.adapters.codex.sessions import CodexSessions
from handoff.adapters.codex.settings import CodexSettings
from handoff.adapters.codex.transfer import CodexTransfer


def build(variables: Mapping[str, str], hosted: Path | None) -> Agent:
    """Return the adapter for the home that `variables` select. `registry.agent` describes both arguments."""
    program = CodexProgram(variables)
    history = CodexHistory(program)
    transfer = CodexTransfer(program, history, hosting=hosted is not None)
    sessions = CodexSessions(program, history, transfer)
    bridge = CodexBridge(program, history)
    settings = CodexSettings(program, history)
    runner = partial(CodexRunner, history)
    return Agent(program, history, transfer, sessions, bridge, settings, runner, CodexLocalSetup(program))
