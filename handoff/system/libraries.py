"""Finding the libraries that handoff runs with, and the files of those that travel to a workstation.

The workstation may have no pip, and another OS or CPU. So pure-Python libraries are sent to it as source.
"""

from __future__ import annotations

import functools
import importlib.util
import os
from pathlib import Path

from handoff.core.errors import Failure

# By the name that is imported: the name of its distribution. Each must be pure Python.
TRAVELLING = {
    "annotated_doc": "annotated_doc",
    "jeepney": "jeepney",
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
    """Return the folder of an installed package, without importing it."""
    spec = importlib.util.find_spec(name)
    return next(map(Path, spec.submodule_search_locations or []), None) if spec else None


@functools.cache
def search_path() -> list[str]:
    """List the folders in which this process finds the libraries, for the processes that it starts."""
    return list(dict.fromkeys(str(folder.parent) for folder in map(_folder, [*TRAVELLING, *_LAPTOP_ONLY]) if folder))


@functools.cache
def travelling() -> dict[str, Path]:
    """Return the package folder of each library that travels, by NAME-VERSION.

    The version is read from the name of the folder beside it. That also works on a workstation, where
    importlib.metadata would find nothing.
    """
    folders = {}
    listed = functools.cache(os.listdir)
    for name, distribution in TRAVELLING.items():
        folder = _folder(name)
        beside = listed(folder.parent) if folder else []
        records = [
            entry for entry in beside if entry.lower().startswith(f"{distribution}-") and entry.endswith("-info")
        ]
        # On a workstation each lies in a folder of that name.
        if folder and folder.parent.name.startswith(f"{distribution}-"):
            records.append(f"{folder.parent.name}.info")
        if folder is None or not records:
            raise Failure("internal_error", f"The library {distribution} is missing.", "Install handoff again.")
        folders[records[0].rpartition(".")[0]] = folder
    return folders


def files(folder: Path) -> dict[str, Path]:
    """Return one package's source files, by their names in a wheel. Raise if it has compiled ones."""
    paths = {str(path.relative_to(folder.parent)): path for path in sorted(folder.rglob("*")) if path.is_file()}
    if compiled := [name for name in paths if name.endswith((".so", ".pyd", ".dylib"))]:
        message = f"{compiled[0]} is compiled, so it cannot run on every workstation."
        raise Failure("internal_error", message, "Install handoff again, with the versions that it asks for.")
    return {name: path for name, path in paths.items() if name.endswith(".py") and "/tests/" not in name}
