"""The files that `send --file` has put into a handoff's checkouts. From then on they count as what was sent.

Each machine keeps their bytes and a listing beside the shipments of the way out: see docs/formats.md.
"""

from __future__ import annotations

import json
from functools import partial
from pathlib import Path

from handoff.git.checkout import Listing, hash_of
from handoff.git.writer import Sink, Source
from handoff.store.database import too_new
from handoff.system import dirs, files

VERSION = 1


def _copy(path: Path, sink: Sink) -> None:
    sink(path.read_bytes())


class GivenFiles:
    """One handoff's given files on this machine."""

    def __init__(self, shipments: Path) -> None:
        self._folder = shipments / "given"
        self._listing = self._folder / "listing.json"

    def keep(self, hash: str, content: bytes) -> None:
        """Store a file's bytes."""
        with files.replacing(dirs.private(self._folder / "bytes") / hash) as file:
            file.write(content)

    def contents(self) -> dict[str, Source]:
        """Return what copies the bytes of each hash."""
        return {path.name: partial(_copy, path) for path in self._folder.glob("bytes/*")}

    def listings(self) -> dict[str, Listing]:
        """Return, by place, the last version that was given of each file."""
        if not self._listing.exists():
            return {}
        stored = json.loads(self._listing.read_bytes())
        if stored["version"] > VERSION:
            raise too_new(self._listing)
        return dict(stored["files"])

    def record(self, listings: dict[str, Listing]) -> None:
        """Add these files to the listing. One whose bytes this machine lacks was not given by it, and is left out."""
        held = self.contents()
        if not held:
            return
        with files.locked(self._folder / "lock"):
            known = self.listings()
            for place, listing in listings.items():
                known.setdefault(place, {}).update(row for row in listing.items() if hash_of(row[1]) in held)
            files.write(self._listing, json.dumps({"version": VERSION, "files": known}))
