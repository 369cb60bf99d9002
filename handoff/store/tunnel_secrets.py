"""The laptop's copy of each secret by which it recognises a workstation behind a tunnel.

They are kept apart from the enrolled workstations, since users put their settings folder into a repo of dotfiles.
"""

from __future__ import annotations

import json
import secrets
from pathlib import Path

from handoff.store.database import too_new
from handoff.system import dirs, files

VERSION = 1


def _path(id: str) -> Path:
    return dirs.data() / "tunnel-secrets" / f"{id}.json"


def create() -> str:
    """Make and store a new secret, and return its id."""
    id = secrets.token_hex(8)
    files.write(_path(id), json.dumps({"version": VERSION, "secret": secrets.token_hex(32)}))
    return id


def read(id: str) -> str:
    """Return the secret with this id, or nothing if it is lost or damaged."""
    try:
        stored = json.loads(_path(id).read_bytes())
        if stored["version"] > VERSION:
            raise too_new(_path(id))
        return str(stored["secret"])
    except (FileNotFoundError, ValueError, KeyError, TypeError):
        return ""


def forget(id: str) -> None:
    """Delete the secret with this id, if there is one."""
    _path(id).unlink(missing_ok=True)
