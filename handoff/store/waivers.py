"""Storing the user's decisions: waived limits, strings that are no secrets, machines that stay up, and folders.

Limits and strings are stored by digest, so a decision holds for as long as they do not change.
"""

from __future__ import annotations

import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from handoff.store.database import too_new
from handoff.system import dirs, files

VERSION = 1


def _path() -> Path:
    return dirs.state() / "waivers.json"


def _read() -> dict[str, Any]:
    stored = json.loads(_path().read_bytes()) if _path().exists() else {"version": VERSION}
    if stored["version"] > VERSION:
        raise too_new(_path())
    return {"items": {}, "not_secrets": [], "never_sleep": [], "folders": []} | dict(stored)


def has(name: str, digest: str) -> bool:
    """Return whether the user has chosen to leave this limit behind."""
    return bool(_read()["items"].get(digest) == name)


def add(name: str, digest: str) -> None:
    """Record that the user has chosen to leave this limit behind."""
    stored = _read()
    stored["items"][digest] = name
    files.write(_path(), json.dumps(stored))


def not_secrets() -> set[str]:
    """Return the digests of the strings that the user has called no secret."""
    return set(_read()["not_secrets"])


def add_not_secrets(digests: Iterable[str]) -> None:
    """Record that the strings with these digests are not secrets."""
    files.write(_path(), json.dumps(_read() | {"not_secrets": sorted(not_secrets().union(digests))}))


def never_sleeps(workstation: str) -> bool:
    """Return whether the user has said that this workstation does not sleep."""
    return workstation in _read()["never_sleep"]


def record_never_sleeps(workstation: str, never: bool) -> None:
    """Record that a workstation does not sleep, or forget that."""
    stored = _read()
    if never != (workstation in stored["never_sleep"]):
        files.write(_path(), json.dumps(stored | {"never_sleep": sorted(set(stored["never_sleep"]) ^ {workstation})}))


def confirmed_folders() -> set[str]:
    """Return the plain and added folders that the user has sent by a command, so that a background sync may too."""
    return set(_read()["folders"])


def confirm_folders(folders: set[str]) -> None:
    """Record that the user has sent these folders."""
    if folders and not folders <= (known := confirmed_folders()):
        files.write(_path(), json.dumps(_read() | {"folders": sorted(known | folders)}))
