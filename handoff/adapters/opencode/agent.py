"""Putting the parts of the adapter for opencode 1.x together. The registry calls `build`."""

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
    """Return the adapter for the home that `variables` select. `registry.agent` describes both arguments."""
    program = OpenCodeProgram(variables, hosted)
    history = OpenCodeHistory(program)
    transfer = OpenCodeTransfer(program, history)
    sessions = OpenCodeSessions(program, history)
    settings = OpenCodeSettings(program, history, sessions)
    runner = partial(OpenCodeRunner, transfer)
    return Agent(program, history, transfer, sessions, OpenCodeBridge(program), settings, runner, SharedLocalSetup())
