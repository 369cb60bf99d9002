"""Reading a handoff's overlay on the workstation, for the runner that starts the agent with it."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

from handoff.adapters.support.documents import read_json
from handoff.core.overlay import ARGUMENTS, SETTINGS
from handoff.system import dirs


def settings(overlay: Path) -> dict[str, Any]:
    """Return the settings that came from the laptop."""
    return read_json(overlay / SETTINGS)


def arguments(overlay: Path) -> list[str]:
    """Return the command-line arguments that came from the laptop."""
    return list(json.loads((overlay / ARGUMENTS).read_bytes())) if (overlay / ARGUMENTS).exists() else []


def mirror(real: Path, copy: Path, *without: str) -> None:
    """Link into `copy` whatever it lacks of the workstation's own folder."""
    dirs.private(copy)
    for entry in real.iterdir() if real.is_dir() else []:
        if entry.name not in without and not (copy / entry.name).is_symlink() and not (copy / entry.name).exists():
            (copy / entry.name).symlink_to(entry)
