"""The adapter, put together."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from pathlib import Path

from handoff.adapters.base.agent import Agent
from handoff.adapters.opencode.bridge import OpenCodeBridge
from handoff.adapters.opencode.history import OpenCodeHistory
from handoff.adapters.opencode.program import OpenCodeProgram
from handoff.adapters.opencode.runner import OpenCodeRunner
from handoff.adapters.opencode.sessions import OpenCodeSessions
from handoff.adapters.opencode.settings import OpenCodeSettings
from handoff.adapters.opencode.transfer import OpenCodeTransfer
from handoff.adapters.support.opencode.local_setup import SharedLocalSetup


def build(variables: Mapping[str, str], hosted: Path | None) -> Agent:
    program = OpenCodeProgram(variables, hosted)
    history = OpenCodeHistory(program)
    transfer, sessions = OpenCodeTransfer(program, history), OpenCodeSessions(program, history)
    settings, runner = OpenCodeSettings(program, history, sessions), partial(OpenCodeRunner, transfer)
    return Agent(program, history, transfer, sessions, OpenCodeBridge(program), settings, runner, SharedLocalSetup())
