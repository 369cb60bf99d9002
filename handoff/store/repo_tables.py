"""A file of JSON with an entry for each repo. It holds only what handoff can ask or say again."""

from __future__ import annotations

import json
from typing import Any

from handoff.store.database import too_new
from handoff.system import dirs, files

VERSION = 1


def _read(name: str) -> dict[str, Any]:
    path = dirs.state() / name
    try:
        stored = dict(json.loads(path.read_bytes()))
        if stored["version"] > VERSION:
            raise too_new(path)
        return stored | {"repos": dict(stored["repos"])}
    except (FileNotFoundError, ValueError, TypeError, KeyError):
        # A damaged file counts as an empty one.
        return {"version": VERSION, "repos": {}}


def get(name: str, repo: str) -> dict[str, Any]:
    """Return a repo's entry in the file of this name."""
    return dict(_read(name)["repos"].get(repo, {}))


def update(name: str, repo: str, fields: dict[str, Any]) -> None:
    """Set these fields of a repo's entry."""
    with files.locked(dirs.state() / f"{name}.lock"):
        stored = _read(name)
        stored["repos"][repo] = stored["repos"].get(repo, {}) | fields
        files.write(dirs.state() / name, json.dumps(stored))
