"""The limits that the user has chosen to leave behind, each for as long as it does not change."""

from __future__ import annotations

import json
from pathlib import Path

from handoff.store.database import too_new
from handoff.system import dirs, files

VERSION = 1


def _path() -> Path:
    return dirs.state() / "waivers.json"


def _read() -> dict[str, str]:
    if not _path().exists():
        return {}
    stored = json.loads(_path().read_bytes())
    if stored["version"] > VERSION:
        raise too_new(_path())
    return dict(stored["items"])


def has(name: str, digest: str) -> bool:
    return _read().get(digest) == name


def add(name: str, digest: str) -> None:
    files.write(_path(), json.dumps({"version": VERSION, "items": _read() | {digest: name}}))
