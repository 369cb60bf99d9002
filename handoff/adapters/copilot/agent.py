"""The adapter, put together."""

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
    program = CopilotProgram(variables)
    history = CopilotHistory(program)
    transfer, sessions = CopilotTransfer(program, history), CopilotSessions(program, history)
    settings, runner = CopilotSettings(program, history), partial(CopilotRunner, program)
    return Agent(
        program, history, transfer, sessions, CopilotBridge(program), settings, runner, CopilotLocalSetup(program)
    )
