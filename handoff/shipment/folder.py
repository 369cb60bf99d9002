"""Shipments, and the folder that holds them. It is the same on sender and receiver: see docs/formats.md."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from handoff.core.errors import Failure
from handoff.git.hashing import CHUNK
from handoff.git.jj import Changes
from handoff.git.shallow import Cut
from handoff.git.writer import Sink, Source
from handoff.shipment.given_files import GivenFiles
from handoff.store.database import too_new
from handoff.system import dirs, files

VERSION = 1
# In a history on its way home: the folder that holds an export of each further session.
COMPANIONS = "handoff-companions"
# Likewise: what the agent has noted in its memory.
NEW_MEMORY = "handoff-memory"
_NAME = re.compile(r"(\d+)\.(json|blobs|\d+\.(pack|ahead))")


@dataclass
class Shipment:
    """The manifest of one shipment: what the receiver must end up with, and where the bytes for that are."""

    number: int
    # Each checkout in its short form (see git/checkout.py), by place, a repo before those nested in it.
    repos: dict[str, dict[str, Any]] = field(default_factory=dict)
    # The place whose objects each pack file holds.
    packs: dict[str, str] = field(default_factory=dict)
    # Offset and size in the blobs file, by hash.
    blobs: dict[str, list[int]] = field(default_factory=dict)
    # By place: commits that the receiver said it had.
    have: dict[str, list[str]] = field(default_factory=dict)
    # By place: the digest that the receiver must find on its disk.
    digests: dict[str, str] = field(default_factory=dict)
    # The hash of each history file. Empty until the session is fenced.
    history: dict[str, str] = field(default_factory=dict)
    # By history file: the file that was sent ahead and is its start. The rest is the blob `rest_of` its hash.
    starts: dict[str, str] = field(default_factory=dict)
    # By place: the place whose refs and objects this linked worktree shares.
    links: dict[str, str] = field(default_factory=dict)
    # By place: the fields of the `Cut` at which its history ends for now.
    cuts: dict[str, dict[str, Any]] = field(default_factory=dict)
    # Hashes in earlier shipments' blobs that are no longer needed.
    dropped: list[str] = field(default_factory=list)
    # The places whose earlier packs hold git objects that are no longer needed.
    dropped_objects: list[str] = field(default_factory=list)
    # On the way home, by place: the names of the repo's git settings that do not travel.
    staying_settings: dict[str, list[str]] = field(default_factory=dict)
    # On the way home, by place: commits that the session made and that no ref reaches.
    unreferenced: dict[str, list[str]] = field(default_factory=dict)
    # On the way home: the places whose git folder was deleted or broken. Only their files count.
    files_only: list[str] = field(default_factory=list)
    # For a pull: it was never sent, and has clean checkouts. So it has no work that either side could have discarded.
    is_clean: bool = False
    # The places that are plain folders, and no repos.
    plain: list[str] = field(default_factory=list)
    # By place: the fields of the `Changes` of a colocated jj repo.
    jj: dict[str, dict[str, Any]] = field(default_factory=dict)
    version: int = VERSION

    def changes(self, place: str) -> Changes:
        """Return what jj showed in the checkout at this place. It is empty if there was no jj."""
        return Changes(**self.jj.get(place, {}))

    def cut(self, place: str) -> Cut | None:
        """Return where the history of this place's repo ends for now, if old commits were left for later."""
        fields = self.cuts.get(self.links.get(place, place))
        return Cut(**fields) if fields else None

    def older_tips(self, place: str) -> list[str]:
        """List the commits of the refs that were left for later."""
        return (self.cut(place) or Cut()).tips

    def levels(self) -> list[list[str]]:
        """Group the places so that each comes in a later group than those that it lies in or is linked to."""

        def level(place: str) -> int:
            above = [other for other in self.repos if place.startswith(f"{other}/")]
            return 1 + max(map(level, above[-1:] + ([self.links[place]] if place in self.links else [])), default=0)

        found = {place: level(place) for place in self.repos}
        return [[place for place in found if found[place] == each] for each in sorted(set(found.values()))]


def rest_of(hash: str) -> str:
    """Return the key of the blob that completes a history file whose start was sent ahead."""
    return f"rest of {hash}"


def without_packs(sizes: dict[str, int]) -> dict[str, int]:
    """Return the sizes of a folder's files, less its git objects. A laptop that recovers what it sent needs none."""
    return {name: size for name, size in sizes.items() if not name.endswith(".pack")}


class ShipmentFolder:
    """The files of the shipments that go one way in one handoff. A later shipment builds on the earlier ones."""

    def __init__(self, folder: Path) -> None:
        self.folder = dirs.private(folder)
        self.given = GivenFiles(self.folder)
        self._shipments: dict[int, Shipment] = {}

    def path(self, name: str) -> Path:
        """Return the path of one of its files. A name that no shipment has is refused."""
        if not _NAME.fullmatch(name):
            raise Failure("unsafe_path", f"{name!r} is no part of a shipment.", "Try again.")
        return self.folder / name

    def sizes(self) -> dict[str, int]:
        """Return the size of each file, by name."""
        sizes = {}
        for path in sorted(self.folder.iterdir()):
            # Another thread may be replacing a history that was packed ahead.
            with suppress(FileNotFoundError):
                if _NAME.fullmatch(path.name):
                    sizes[path.name] = path.stat().st_size
        return sizes

    def numbers(self) -> list[int]:
        """List the shipments. One exists once its manifest does, which is written last."""
        return sorted(int(name.partition(".")[0]) for name in self.sizes() if name.endswith(".json"))

    def is_whole(self, number: int) -> bool:
        """Return whether a shipment's manifest can be read. A long one may itself have been cut."""
        with suppress(FileNotFoundError, ValueError):
            return bool(self.shipment(number))
        return False

    def has_contents(self, number: int) -> bool:
        """Return whether this shipment and the earlier ones that it builds on are whole, but for their git objects."""
        if not all(map(self.is_whole, {*self.numbers(), number})):
            return False
        sizes = self.sizes()
        shipments = self.manifests(number)
        for shipment in shipments:
            end = max((offset + size for offset, size in shipment.blobs.values()), default=0)
            if sizes.get(f"{shipment.number}.blobs", 0) < end:
                return False
        # Numbers have gaps only before a first shipment that has cuts.
        first = shipments[0]
        return len(shipments) == number - first.number + 1 and (first.number == 1 or bool(first.cuts))

    def drop(self, number: int) -> None:
        """Delete a shipment. Its manifest goes first, since that says that the rest is there."""
        for path in (self.path(f"{number}.json"), *self.folder.glob(f"{number}.*")):
            path.unlink(missing_ok=True)

    def sealed_sizes(self) -> dict[str, int]:
        """Return the sizes of every shipment's files, and of those sent ahead that one of them builds on."""
        numbers = self.numbers()
        starts = {name for sent in self.manifests() for name in sent.starts.values()}
        sizes = self.sizes().items()
        return {name: size for name, size in sizes if int(name.partition(".")[0]) in numbers or name in starts}

    def shipment(self, number: int) -> Shipment:
        """Return a shipment's manifest."""
        if number not in self._shipments:
            stored = json.loads(self.path(f"{number}.json").read_bytes())
            if stored["version"] > VERSION:
                raise too_new(self.folder)
            self._shipments[number] = Shipment(**{name: stored[name] for name in vars(Shipment(0)) if name in stored})
        return self._shipments[number]

    def with_given(self, number: int) -> Shipment:
        """Return a shipment's manifest, as if it had held the files that were given afterwards."""
        shipment = self.shipment(number)
        given = self.given.listings()
        repos = {
            place: delta | {"files": delta["files"] | given.get(place, {})} for place, delta in shipment.repos.items()
        }
        return replace(shipment, repos=repos) if given else shipment

    def manifests(self, up_to: int | None = None) -> list[Shipment]:
        """List the manifests in order: all, or up to a number."""
        return [self.shipment(number) for number in self.numbers() if up_to is None or number <= up_to]

    def seal(self, shipment: Shipment) -> None:
        """Write a manifest, which makes its shipment exist."""
        files.write(self.path(f"{shipment.number}.json"), json.dumps(vars(shipment), separators=(",", ":")))

    def holders(self, up_to: int | None = None) -> dict[str, int]:
        """Return the number of the shipment whose blobs hold each hash that has not been dropped."""
        found: dict[str, int] = {}
        for shipment in self.manifests(up_to):
            for hash in shipment.dropped:
                found.pop(hash, None)
            found |= dict.fromkeys(shipment.blobs, shipment.number)
        return found

    def contents(self, up_to: int | None = None) -> dict[str, Source]:
        """Return what copies the bytes of each hash that has not been dropped."""
        found: dict[str, Source] = {}
        for shipment in self.manifests(up_to):
            for hash in shipment.dropped:
                found.pop(hash, None)
            for hash, (offset, size) in shipment.blobs.items():
                found[hash] = partial(self._copy, f"{shipment.number}.blobs", offset, size)
            for name, start in shipment.starts.items():
                hash = shipment.history[name]
                found[hash] = partial(self._copy_joined, start, found[rest_of(hash)])
        return found

    def _copy(self, name: str, offset: int, size: int, sink: Sink) -> None:
        for chunk in self.chunks(name, offset, offset + size):
            sink(chunk)

    def _copy_joined(self, start: str, rest: Source, sink: Sink) -> None:
        self._copy(start, 0, self.path(start).stat().st_size, sink)
        rest(sink)

    def chunks(self, name: str, start: int, end: int) -> Iterator[bytes]:
        """Yield the bytes of a file between two offsets."""
        with open(self.path(name), "rb") as file:
            file.seek(start)
            while start < end and (chunk := file.read(min(CHUNK, end - start))):
                start += len(chunk)
                yield chunk

    def read(self, name: str, offset: int, length: int) -> bytes:
        """Return up to `length` bytes of a file."""
        return b"".join(self.chunks(name, offset, offset + length))

    def put(self, name: str, offset: int, chunk: bytes) -> None:
        """Write a chunk. A file only grows from its end, so its size says how much has arrived."""
        with open(os.open(self.path(name), os.O_WRONLY | os.O_CREAT, 0o600), "wb") as file:
            if offset > os.fstat(file.fileno()).st_size:
                raise Failure("out_of_turn", f"A part of {name} arrived before its turn.", "Try again.")
            file.seek(offset)
            file.write(chunk)
