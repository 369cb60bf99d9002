"""The folders outside its own that the permission rules of either opencode open to a session."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

ACTION = "external_directory"


def allowed(rules: Any) -> Iterator[str]:
    """Yield each folder that a rule allows as a whole. 1.x keeps rules in tables, and 2 in lists."""
    for pattern, effect in _rules(rules):
        if effect == "allow" and (folder := re.fullmatch(r"((?:~|\$HOME)?/[^*?]+?)(/\*{0,2})?", pattern)):
            yield folder[1].replace("$HOME", "~", 1)


def _rules(value: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(value, list):
        yield from ((pattern, effect) for action, pattern, effect in value if action == ACTION)
    elif isinstance(value, dict):
        for key, each in value.items():
            yield from each.items() if key == ACTION and isinstance(each, dict) else _rules(each)
