"""Keeping a checkout exact on a disk that forgets file modes, or that lists every name in lower case.

NTFS, exFAT and network shares may do one or both. On such a disk a copy that handoff writes has a note in its git
folder with the modes and spellings that it was given, and a snapshot reads the disk through that note. A file that is
made there later has only the spelling that the index or the disk has for it.
"""

from __future__ import annotations

import json
import os
import stat
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from handoff.git.checkout import Checkout, Listing, entry_mode, hash_of, is_regular
from handoff.system import files

_NOTE = "handoff-disk.json"


def forgets_modes(git_dir: Path) -> bool:
    """Return whether this disk shows every file as a program. git never makes its HEAD one."""
    return bool((git_dir / "HEAD").stat().st_mode & stat.S_IXUSR)


def lowers_names(git_dir: Path) -> bool:
    """Return whether this disk lists names in lower case, however they were written."""
    return "head" in os.listdir(git_dir)


def write_note(git_dir: Path, checkout: Checkout) -> None:
    """Note what this disk will forget of a checkout that is about to be written, if it forgets anything."""
    lacks_modes = forgets_modes(git_dir)
    lacks_spellings = lowers_names(git_dir)
    if lacks_modes or lacks_spellings:
        modes = {name: file.partition(" ")[0] for name, file in checkout.files.items() if is_regular(file)}
        note = {
            "version": 1,
            "modes": modes if lacks_modes else None,
            "names": [*checkout.files, *checkout.refs] if lacks_spellings else None,
        }
        files.write(git_dir / _NOTE, json.dumps(note))


@dataclass(frozen=True)
class Note:
    """What a disk has forgotten of one checkout. A part that the disk keeps by itself is None."""

    # Each regular file's mode in octal, by its name.
    modes: dict[str, str] | None = None
    # The names of files and refs, as they were written.
    names: list[str] | None = None

    @classmethod
    def read(cls, git_dir: Path) -> Note:
        """Return the checkout's note. Nearly always there is none, and the result then changes nothing."""
        try:
            stored = json.loads((git_dir / _NOTE).read_bytes())
        except (FileNotFoundError, NotADirectoryError):
            return cls()
        return cls(stored["modes"], stored["names"])

    def spelled(self, listed: list[str], known: Iterable[str]) -> list[str]:
        """Return each listed name as it was written. The spellings in `known`, such as the index's, count first."""
        if self.names is None:
            return listed
        written = [*self.names, *known]
        folders = [str(folder) for name in written for folder in Path(name).parents]
        spellings = {name.lower(): name for name in (*folders, *written)}

        def spell(name: str) -> str:
            folder, _, last = name.rpartition("/")
            return spellings.get(name.lower()) or (f"{spell(folder)}/{last}" if folder else name)

        return [spell(name) for name in listed]

    def with_modes(self, listing: Listing, index: Listing) -> Listing:
        """Return the files with the modes that they were given. A new one has the mode that the index has for it."""
        modes = self.modes
        if modes is None:
            return listing

        def mode(name: str) -> str:
            return modes.get(name) or ("100755" if entry_mode(index.get(name, "")) == "100755" else "100644")

        return {name: f"{mode(name)} {hash_of(file)}" if is_regular(file) else file for name, file in listing.items()}
