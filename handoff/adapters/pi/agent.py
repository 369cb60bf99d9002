"""Putting the parts of the adapter for Pi together. The registry calls `build`."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from pathlib import Path

from handoff.adapters.base.agent import Agent
from handoff.adapters.pi.bridge import PiBridge
from handoff.adapters.pi.history import PiHistory
from handoff.adapters.pi.local_setup import PiLocalSetup
from handoff.adapters.pi.program import PiProgram
from handoff.adapters.pi.runner import PiRunner
from handoff.adapters.pi.sessions import PiSessions
from handoff.adapters.pi.settings import PiSettings
from handoff.adapters.pi.transfer import PiTransfer


def build(variables: Mapping[str, str], hosted: Path | None) -> Agent:
    """Return the adapter for the home that `variables` select. `registry.agent` describes both arguments."""
    program = PiProgram(variables)
    history = PiHistory(program)
    transfer = PiTransfer(program, history)
    sessions = PiSessions(program, history)
    settings = PiSettings(program, history)
    runner = partial(PiRunner, program, history)
    return Agent(program, history, transfer, sessions, PiBridge(program), settings, runner, PiLocalSetup(program))
