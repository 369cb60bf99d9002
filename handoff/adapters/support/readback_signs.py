"""Making signs: the lines of text by which two machines compare what their agents have loaded.

The laptop gives each item of a set-up the signs that it expects, such as `skill review`. The workstation makes the same
from what its agent reports. core/readback.py compares them.
"""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from handoff.core.overlay import Item
from handoff.system import dirs


def for_setting(key: str, value: Any) -> Iterator[str]:
    """Yield a sign for each value in a setting. Lists add up across layers, so each element counts by itself."""
    if isinstance(value, dict):
        for name, each in value.items():
            yield from for_setting(f"{key}.{name}", each)
    else:
        for each in value if isinstance(value, list) else [value]:
            yield f"setting {key} {each if isinstance(each, str) else json.dumps(each, sort_keys=True)}"


def for_settings(settings: dict[str, Any]) -> list[str]:
    """List the signs of a whole table of settings."""
    return [sign for key, value in settings.items() for sign in for_setting(key, value)]


def attach(found: list[Item], loaded: Iterable[tuple[str, str, Path]]) -> None:
    """Give the sign of each loaded kind, name and file to the item that has that file.

    A file that no item has gets an item of its own, so that it is named unless the workstation has its like.
    """
    files = [(path, item) for item in found for path in item.files.values() if isinstance(path, Path)]
    # Two skills may be links to one file.
    owners = {path.resolve(): item for path, item in files} | dict(files)
    for kind, name, path in loaded:
        owner = owners.get(path) or owners.get(path.resolve())
        if owner is None:
            owner = Item(kind, name, dirs.short(path))
            found.append(owner)
        owner.check.signs.append(f"{kind} {name}")
