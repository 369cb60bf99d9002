"""Putting the parts of the adapter for Claude Code together. The registry calls `build`."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from pathlib import Path

from handoff.adapters.base.agent import Agent
from handoff.adapters.claude.bridge import ClaudeBridge
from handoff.adapters.claude.history import ClaudeHistory
from handoff.adapters.claude.local_setup import ClaudeLocalSetup
from handoff.adapters.claude.program import ClaudeProgram
from handoff.adapters.claude.runner import ClaudeRunner
from handoff.adapters.claude.sessions import ClaudeSessions
from handoff.adapters.claude.settings import ClaudeSettings
from handoff.adapters.claude.transfer import ClaudeTransfer


def build(variables: Mapping[str, str], hosted: Path | None) -> Agent:
    """Return the adapter for the home that `variables` select. `registry.agent` describes both arguments."""
    program = ClaudeProgram(variables)
    history = ClaudeHistory(program)
    sessions = ClaudeSessions(program, history)
    settings = ClaudeSettings(program, history)
    bridge = ClaudeBridge(program, sessions)
    runner = partial(ClaudeRunner, program, settings)
    return Agent(
        program,
        history,
        ClaudeTransfer(program, history),
        sessions,
        bridge,
        settings,
        runner,
        ClaudeLocalSetup(settings),
    )
