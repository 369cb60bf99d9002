"""Finding a clone of a repo on this machine, so that the objects which it has need not cross the link."""

from __future__ import annotations

import glob
from contextlib import suppress
from pathlib import Path

from handoff.core.errors import Failure
from handoff.core.messages import RepoHint
from handoff.git import objects
from handoff.git.snapshot import Repo


def find(hint: RepoHint, earlier: list[Path]) -> tuple[Path | None, list[str]]:
    """Return the git folder that has most of the hint's commits, and those commits.

    It looks at what `earlier` handoffs have left, at the laptop's path, and at namesakes near the home folder.
    """
    name = glob.escape(Path(hint.source).name)
    home = Path.home()
    nearby = [path for pattern in (name, f"[!.]*/{name}") for path in home.glob(pattern)]
    best: tuple[Path | None, list[str]] = (None, [])
    same_path = [home / hint.below_home] if hint.below_home else []
    for folder in dict.fromkeys(earlier + same_path + nearby):
        with suppress(Failure, OSError):
            if (folder / ".git").exists():
                repo = Repo(folder)
                if repo.object_format == hint.object_format and objects.is_good_seed(repo.common):
                    commits = objects.whole_commits(folder, hint.commits)
                    if len(commits) > len(best[1]):
                        best = (repo.common, commits)
        if len(best[1]) == len(hint.commits):
            break
    return best
