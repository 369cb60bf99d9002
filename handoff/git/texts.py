"""Reading and merging the versions of a file, whether their bytes are in git, in a shipment or in memory."""

from __future__ import annotations

import tempfile
from collections.abc import Iterable
from functools import partial
from pathlib import Path

from handoff.git import objects, run
from handoff.git.apply import Contents
from handoff.git.hashing import blob_hash
from handoff.git.snapshot import Repo
from handoff.git.writer import Sink, Source

_MERGE_BYTES = 8 << 20


class Texts:
    """The versions of files, by blob hash. One that is missing, or too large to merge, reads as None."""

    def __init__(self, repo: Repo, shipped: Contents) -> None:
        self._repo = repo
        self._shipped = shipped
        self._made: dict[str, bytes] = {}

    def contents(self, hash: str) -> Source | None:
        """Return the source of a version that was shipped or added, or None if it must come from git's objects."""
        if hash in self._made:
            return partial(_copy, self._made[hash])
        return self._shipped(hash)

    def add(self, text: bytes) -> str:
        """Remember a new version, such as the result of a merge, and return its hash."""
        hash = blob_hash(text, self._repo.object_format)
        self._made[hash] = text
        return hash

    def read(self, hash: str) -> bytes | None:
        """Return the bytes of a version, from wherever they are."""
        copy = self.contents(hash)
        return _collect(copy) if copy else next(iter(self.stored([hash])))

    def stored(self, hashes: list[str]) -> Iterable[bytes | None]:
        """Yield the bytes of these versions from git's objects, all read by one process."""
        present = run.present(self._repo.root, hashes)
        copies = objects.blobs(self._repo.root, [hash for hash in hashes if hash in present])
        return (_collect(next(copies)) if hash in present else None for hash in hashes)

    def merge(self, ours: bytes | None, base: bytes | None, theirs: bytes | None, *options: str) -> bytes | None:
        """Merge three versions with `git merge-file`.

        Return None if they conflict, or if one is missing or not text.
        """
        with tempfile.TemporaryDirectory() as folder:
            paths = [Path(folder, str(number)) for number in range(3)]
            for path, text in zip(paths, (ours, base, theirs), strict=True):
                if text is None:
                    return None
                path.write_bytes(text)
            process = run.start(self._repo.root, "merge-file", "-q", "-p", *options, *map(str, paths))
            merged, _ = process.communicate()
        return None if process.returncode else merged


def on_disk(path: Path) -> bytes | None:
    """Return a file's bytes, or None if it is too large to merge."""
    return path.read_bytes() if path.stat().st_size <= _MERGE_BYTES else None


def _copy(text: bytes, sink: Sink) -> None:
    sink(text)


def _collect(copy: Source) -> bytes | None:
    """Return all the bytes of a source, or None if they are too many to merge."""
    text = bytearray()
    copy(lambda chunk: text.extend(chunk[: _MERGE_BYTES + 1 - len(text)]))
    return bytes(text) if len(text) <= _MERGE_BYTES else None
