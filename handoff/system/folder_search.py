"""Walking the top of the home folder, where people keep their projects."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

# How far down it goes, and into how many folders of one depth at most.
_DEPTH = 4
_MOST_FOLDERS = 5000
# A Mac asks the user before a program may list the first few. The others hold no projects, and many folders.
_NOT_SEARCHED = {"Desktop", "Documents", "Downloads", "Library", "Movies", "Music", "Pictures", "node_modules"}


def below(top: Path) -> Iterator[Path]:
    """Yield the folders near the top of this one, the nearest first. A checkout is not entered."""
    level = [top]
    for _ in range(_DEPTH):
        folders = sorted(folder for parent in level[:_MOST_FOLDERS] for folder in _subfolders(parent))
        yield from folders
        level = [folder for folder in folders if not os.path.exists(folder / ".git")]


def _subfolders(parent: Path) -> list[Path]:
    with suppress(OSError), os.scandir(parent) as entries:
        visible = [each for each in entries if not each.name.startswith(".") and each.name not in _NOT_SEARCHED]
        return [Path(each.path) for each in visible if each.is_dir(follow_symlinks=False)]
    return []
