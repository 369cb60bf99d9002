"""Signs: the lines by which two machines compare what their agents have loaded. See core/readback.py."""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from handoff.core.overlay import Item
from handoff.system import dirs


def of_setting(key: str, value: Any) -> Iterator[str]:
    """Yield one for each value in a setting. Lists add up across layers, so each element counts by itself."""
    if isinstance(value, dict):
        for name, each in value.items():
            yield from of_setting(f"{key}.{name}", each)
    else:
        for each in value if isinstance(value, list) else [value]:
            yield f"setting {key} {each if isinstance(each, str) else json.dumps(each, sort_keys=True)}"


def of_settings(settings: dict[str, Any]) -> list[str]:
    return [sign for key, value in settings.items() for sign in of_setting(key, value)]


def attach(found: list[Item], loaded: Iterable[tuple[str, str, Path]]) -> None:
    """Give the sign of each loaded kind, name and file to the item that has that file.

    A file that no item has gets an item of its own, so that it is named unless the workstation has its like.
    """
    files = [(path, item) for item in found for path in item.files.values() if isinstance(path, Path)]
    # Two skills may be links to one file.
    owners = {path.resolve(): item for path, item in files} | dict(files)
    for kind, name, path in loaded:
        if (owner := owners.get(path) or owners.get(path.resolve())) is None:
            found.append(owner := Item(kind, name, dirs.short(path)))
        owner.check.signs.append(f"{kind} {name}")
