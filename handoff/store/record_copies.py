"""A copy of each workstation record, kept with its handoff's files.

Without its record, a handoff whose agent still runs would look like one that never arrived. So a journal that was
moved away, or restored from an old backup, gets its records back from these copies.
"""

from __future__ import annotations

import json
import os
from contextlib import suppress
from pathlib import Path

from handoff.core import codec
from handoff.core.workstation_record import WorkstationRecord
from handoff.store.database import too_new
from handoff.system import dirs, files

VERSION = 1


def _path(id: str) -> Path:
    return dirs.state() / "guests" / id / "record.json"


def ids() -> list[str]:
    """List the handoffs that have a folder on this workstation."""
    return sorted(folder.name for folder in dirs.state().glob("guests/*"))


def exists(id: str) -> bool:
    """Return whether this handoff has a copy of its record."""
    return _path(id).exists()


def write(record: WorkstationRecord, durable: bool) -> None:
    """Replace the copy, if the handoff still has its folder. Only a durable write waits for the disk."""
    path = _path(record.id)
    if record.spec is None or not path.parent.is_dir():
        return
    text = json.dumps({"version": VERSION, "record": codec.dump(record)})
    try:
        if durable:
            files.write(path, text)
        else:
            draft = path.with_suffix(".draft")
            with open(draft, "w", opener=files.private_opener) as file:
                file.write(text)
            os.replace(draft, path)
    except OSError:
        # A full disk must not keep the journal from writing a tombstone, and an outdated copy is worse than none.
        with suppress(OSError):
            path.unlink()


def read(id: str) -> WorkstationRecord | None:
    """Return the copy, or None if there is none that can be read."""
    try:
        stored = json.loads(_path(id).read_bytes())
        if stored["version"] > VERSION:
            raise too_new(_path(id))
        return codec.load(WorkstationRecord, stored["record"])
    except (OSError, ValueError, KeyError, TypeError):
        return None
