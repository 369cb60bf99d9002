"""Codex's answers as signs, so that the laptop's and the workstation's can be compared."""

from __future__ import annotations

import json
from typing import Any

from handoff.adapters.codex import ask, layers
from handoff.adapters.support import guard_hooks, items, signs
from handoff.core.readback import Loaded


def of_requirements(requirements: dict[str, Any]) -> str:
    """Return the sign of what an administrator requires. Only the same requirements can stand in for them."""
    return f"requirements {items.fingerprint(json.dumps(requirements, sort_keys=True))}"


def loaded(answers: ask.Answers) -> Loaded:
    settings = layers.together([layer["config"] for layer in answers.layers])
    found = {*signs.of_settings(settings), of_requirements(answers.requirements)}
    found |= {guard_hooks.sign(hook["eventName"], hook) for hook in answers.hooks if ask.runs(hook)}
    return Loaded(found | {f"skill {skill['name']}" for skill in answers.skills if skill["enabled"]})
