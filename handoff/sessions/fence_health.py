"""Checking that a session which is away is still fenced on the laptop."""

from __future__ import annotations

from pathlib import Path

from handoff.adapters import registry
from handoff.adapters.support import fence_check
from handoff.core.errors import Notice, explain
from handoff.core.laptop_record import Handoff
from handoff.store import fences


def problem(handoff: Handoff) -> Notice | None:
    """Return a warning if the laptop could run the session too. A fence that cannot be checked counts as broken."""
    spec = handoff.spec
    agent = registry.agent(spec.agent, handoff.environment)
    hint = "Do not use the session here. Correct that; `handoff install` restores the bridge."
    if fences.read(spec.agent, spec.session) is None:
        fault = "its fence has been deleted"
        hint = f"Do not use the session here until `handoff back {handoff.id}` has brought it home."
    else:
        try:
            fault = fence_check.fault_of_session(agent, spec.session, Path(handoff.source_cwd))
        except Exception as error:
            fault = explain(error, "the laptop").message.removesuffix(".")
    if not fault:
        return None
    return Notice(
        "fence_broken", f"{agent.label} could run the session of {handoff.id} on this laptop too: {fault}.", hint
    )
