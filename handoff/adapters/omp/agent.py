"""Putting the parts of the adapter for OMP together. The registry calls `build`."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from pathlib import Path

from handoff.adapters.base.agent import Agent
from handoff.adapters.omp.bridge import OmpBridge
from handoff.adapters.omp.history import OmpHistory
from handoff.adapters.omp.local_setup import OmpLocalSetup
from handoff.adapters.omp.program import OmpProgram
from handoff.adapters.omp.runner import OmpRunner
from handoff.adapters.omp.sessions import OmpSessions
from handoff.adapters.omp.settings import OmpSettings
from handoff.adapters.omp.transfer import OmpTransfer


def build(variables: Mapping[str, str], hosted: Path | None) -> Agent:
    """Return the adapter for the home that `variables` select. `registry.agent` describes both arguments."""
    program = OmpProgram(variables)
    history = OmpHistory(program)
    transfer = OmpTransfer(program, history)
    sessions = OmpSessions(program, history)
    settings = OmpSettings(program, history)
    runner = partial(OmpRunner, program, history)
    return Agent(program, history, transfer, sessions, OmpBridge(program), settings, runner, OmpLocalSetup())
