"""Mapping a handoff's places to folders on the laptop, also for repos and worktrees that the session made.

A place is a checkout's path within a handoff. Those that come back are chosen by the workstation, so they are checked
before anything is written there.
"""

from __future__ import annotations

import os
from pathlib import Path

from handoff.git.writer import Writer, require_safe


class Homes:
    """The laptop's folder for each place of one handoff."""

    def __init__(self, roots: dict[str, Path]) -> None:
        """Take the folders of the checkouts that were sent, by place."""
        self.roots = roots

    def _split(self, place: str) -> tuple[Path, str]:
        """Return the folder of the user's in which the place belongs, and the place's path relative to it."""
        require_safe(place)
        if tops := [top for top in self.roots if f"{place}/".startswith(f"{top}/")]:
            nearest = max(tops, key=len)
            return self.roots[nearest], place[len(nearest) + 1 :]
        # A worktree that the session made beside a repo. The workstation may not choose a name such as ~/bin.
        first, root = next(iter(self.roots.items()))
        top = root.parents[first.count("/")]
        path = Path(place)
        if Path.home().resolve().is_relative_to(top) or any(part.startswith(".") for part in path.parts):
            named_after = path.name.startswith(root.name)
            return root.parent, path.name if named_after else f"{root.name}-{path.name}"
        return top, place

    def of(self, place: str) -> Path:
        """Return the laptop's folder for this place."""
        return Path(*self._split(place))

    def has_room(self, place: str) -> bool:
        """Return whether a checkout can be made at this place: it is absent or empty, and no link leads to it."""
        folder = self.of(place)
        start = self._split(place)[0]
        way = [path for path in (folder, *folder.parents) if start in path.parents or path == folder]
        way = [path for path in way if os.path.lexists(path)]
        if any(path.is_symlink() or not path.is_dir() for path in way):
            return False
        return folder not in way or not os.listdir(folder)

    def make_parent(self, place: str) -> Path:
        """Create the folder that is to hold this place, without following a link, and return it."""
        start, way = self._split(place)
        return Writer(start).folder(os.path.dirname(way)) if way else start.parent
