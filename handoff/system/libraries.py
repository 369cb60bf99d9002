"""The libraries that handoff runs with, and which of them travel to a workstation."""

from __future__ import annotations

import functools
import importlib.util
import os
from pathlib import Path

from handoff.core.errors import Failure

# By the name that is imported: the name of its distribution. Each must be pure Python.
TRAVELLING = {
    "annotated_doc": "annotated_doc",
    "libtmux": "libtmux",
    "rich": "rich",
    "ruamel": "ruamel_yaml",
    "shellingham": "shellingham",
    "tenacity": "tenacity",
    "tomlkit": "tomlkit",
    "typer": "typer",
    "websocket": "websocket_client",
}
_LAPTOP_ONLY = ("psutil",)


def _folder(name: str) -> Path | None:
    found = importlib.util.find_spec(name)
    return next(map(Path, found.submodule_search_locations or []), None) if found else None


@functools.cache
def search_path() -> list[str]:
    """Where this process finds them."""
    return list(dict.fromkeys(str(folder.parent) for folder in map(_folder, [*TRAVELLING, *_LAPTOP_ONLY]) if folder))


@functools.cache
def travelling() -> dict[str, Path]:
    """The package folder of each, by NAME-VERSION. importlib.metadata would take longer to load than a login."""
    found = {}
    listed = functools.cache(os.listdir)
    for name, distribution in TRAVELLING.items():
        folder = _folder(name)
        beside = listed(folder.parent) if folder else []
        records = [each for each in beside if each.lower().startswith(f"{distribution}-") and each.endswith("-info")]
        # On a workstation each lies in a folder of that name.
        records += (
            [f"{folder.parent.name}.info"] if folder and folder.parent.name.startswith(f"{distribution}-") else []
        )
        if folder is None or not records:
            raise Failure("internal_error", f"The library {distribution} is missing.", "Install handoff again.")
        found[records[0].rpartition(".")[0]] = folder
    return found


def files(folder: Path) -> dict[str, Path]:
    """Of one package, by its name in a wheel."""
    found = {str(path.relative_to(folder.parent)): path for path in sorted(folder.rglob("*")) if path.is_file()}
    if compiled := [name for name in found if name.endswith((".so", ".pyd", ".dylib"))]:
        message = f"{compiled[0]} is compiled, so it cannot run on every workstation."
        raise Failure("internal_error", message, "Install handoff again, with the versions that it asks for.")
    return {name: path for name, path in found.items() if name.endswith(".py") and "/tests/" not in name}
