"""Codex's answers as signs, so that the laptop's and the workstation's can be compared."""

from __future__ import annotations

import json
from typing import Any

from handoff.adapters.codex import effective_settings, set_up_query
from handoff.adapters.support import guard_hooks, items, readback_signs
from handoff.core.readback import Loaded


def requirements_sign(requirements: dict[str, Any]) -> str:
    """Return the sign of what an administrator requires. Only the same requirements can stand in for them."""
    return f"requirements {items.fingerprint(json.dumps(requirements, sort_keys=True))}"


def loaded(answers: set_up_query.Answers) -> Loaded:
    """Return the signs of the settings, hooks and skills that Codex has reported."""
    settings = effective_settings.together([layer["config"] for layer in answers.layers])
    found = {*readback_signs.for_settings(settings), requirements_sign(answers.requirements)}
    found |= {guard_hooks.sign(hook["eventName"], hook) for hook in answers.hooks if set_up_query.runs(hook)}
    return Loaded(found | {f"skill {skill['name']}" for skill in answers.skills if skill["enabled"]})
