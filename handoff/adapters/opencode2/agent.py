"""Putting the parts of the adapter for OpenCode 2 together. The registry calls `build`."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from pathlib import Path

from handoff.adapters.base.agent import Agent
from handoff.adapters.opencode2.bridge import OpenCode2Bridge
from handoff.adapters.opencode2.history import OpenCode2History
from handoff.adapters.opencode2.program import OpenCode2Program
from handoff.adapters.opencode2.runner import OpenCode2Runner
from handoff.adapters.opencode2.sessions import OpenCode2Sessions
from handoff.adapters.opencode2.settings import OpenCode2Settings
from handoff.adapters.opencode2.transfer import OpenCode2Transfer
from handoff.adapters.support.opencode.local_setup import SharedLocalSetup


def build(variables: Mapping[str, str], hosted: Path | None) -> Agent:
    """Return the adapter for the home that `variables` select. `registry.agent` describes both arguments."""
    program = OpenCode2Program(variables, hosted)
    history = OpenCode2History(program)
    transfer = OpenCode2Transfer(program, history)
    sessions = OpenCode2Sessions(program, history)
    settings = OpenCode2Settings(program, history, sessions)
    runner = partial(OpenCode2Runner, transfer)
    return Agent(program, history, transfer, sessions, OpenCode2Bridge(program), settings, runner, SharedLocalSetup())
