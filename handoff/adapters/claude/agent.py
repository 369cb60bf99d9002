"""The adapter, put together."""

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
    program = ClaudeProgram(variables)
    history = ClaudeHistory(program)
    sessions, settings = ClaudeSessions(program, history), ClaudeSettings(program, history)
    bridge, runner = ClaudeBridge(program, sessions), partial(ClaudeRunner, program, settings)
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
