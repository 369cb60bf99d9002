"""Putting the parts of the adapter for Copilot CLI together. The registry calls `build`."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from pathlib import Path

from handoff.adapters.base.agent import Agent
from handoff.adapters.copilot.bridge import CopilotBridge
from handoff.adapters.copilot.history import CopilotHistory
from handoff.adapters.copilot.local_setup import CopilotLocalSetup
from handoff.adapters.copilot.program import CopilotProgram
from handoff.adapters.copilot.runner import CopilotRunner
from handoff.adapters.copilot.sessions import CopilotSessions
from handoff.adapters.copilot.settings import CopilotSettings
from handoff.adapters.copilot.transfer import CopilotTransfer


def build(variables: Mapping[str, str], hosted: Path | None) -> Agent:
    """Return the adapter for the home that `variables` select. `registry.agent` describes both arguments."""
    program = CopilotProgram(variables)
    history = CopilotHistory(program)
    transfer = CopilotTransfer(program, history)
    sessions = CopilotSessions(program, history)
    settings = CopilotSettings(program, history)
    runner = partial(CopilotRunner, program)
    return Agent(
        program, history, transfer, sessions, CopilotBridge(program), settings, runner, CopilotLocalSetup(program)
    )
