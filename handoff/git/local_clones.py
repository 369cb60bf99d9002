"""Finding a clone on this machine whose objects spare the link."""

from __future__ import annotations

import glob
from contextlib import suppress
from pathlib import Path

from handoff.core.errors import Failure
from handoff.core.messages import RepoHint
from handoff.git import objects
from handoff.git.snapshot import Repo


def find(hint: RepoHint, earlier: list[Path]) -> tuple[Path | None, list[str]]:
    """The git folder that has most of the hint's commits, and which those are."""
    name, home = glob.escape(Path(hint.source).name), Path.home()
    nearby = [path for pattern in (name, f"[!.]*/{name}") for path in home.glob(pattern)]
    best: tuple[Path | None, list[str]] = (None, [])
    same_path = [home / hint.below_home] if hint.below_home else []
    for folder in dict.fromkeys(earlier[:3] + same_path + nearby):
        with suppress(Failure, OSError):
            if (folder / ".git").exists():
                repo = Repo(folder)
                if repo.object_format == hint.object_format and objects.is_good_seed(repo.common):
                    best = max(
                        best, (repo.common, objects.whole_commits(folder, hint.commits)), key=lambda s: len(s[1])
                    )
        if len(best[1]) == len(hint.commits):
            break
    return best
