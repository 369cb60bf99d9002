"""Where on the laptop each place of a handoff belongs."""

from __future__ import annotations

import os
from pathlib import Path

from handoff.git.writer import Writer, require_safe


class Homes:
    def __init__(self, roots: dict[str, Path]) -> None:
        """`roots` are the checkouts that were sent, by place."""
        self.roots = roots

    def _split(self, place: str) -> tuple[Path, str]:
        """A folder that is the user's, and the way from there."""
        require_safe(place)
        if tops := [top for top in self.roots if f"{place}/".startswith(f"{top}/")]:
            return self.roots[max(tops, key=len)], place[len(max(tops, key=len)) + 1 :]
        # A worktree that the session made beside a repo. The workstation may not choose a name such as ~/bin.
        first, root = next(iter(self.roots.items()))
        top, path = root.parents[first.count("/")], Path(place)
        if Path.home().resolve().is_relative_to(top) or any(part.startswith(".") for part in path.parts):
            named_after = path.name.startswith(root.name)
            return root.parent, path.name if named_after else f"{root.name}-{path.name}"
        return top, place

    def of(self, place: str) -> Path:
        return Path(*self._split(place))

    def has_room(self, place: str) -> bool:
        """Nothing is there but an empty folder, and only real folders lead to it."""
        folder, start = self.of(place), self._split(place)[0]
        way = [path for path in (folder, *folder.parents) if start in path.parents or path == folder]
        way = [path for path in way if os.path.lexists(path)]
        return all(path.is_dir() and not path.is_symlink() for path in way) and not (
            folder in way and os.listdir(folder)
        )

    def make_parent(self, place: str) -> Path:
        start, way = self._split(place)
        return Writer(start).folder(os.path.dirname(way)) if way else start.parent
