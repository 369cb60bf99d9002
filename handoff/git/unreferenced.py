"""Finding commits that a session made and that no ref reaches, such as one that it left on a detached HEAD."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from pathlib import Path

from handoff.git.run import git, present, revisions
from handoff.git.snapshot import Repo

# Messages in HEAD's reflog.
_MADE_A_COMMIT = re.compile(r"(commit|merge|cherry-pick|revert|am)\b")
_STEP_OF_A_REBASE = re.compile(r"(rebase|pull)\b")
_LEFT_A_DETACHED_HEAD = re.compile(r"checkout: moving from ([0-9a-f]{40,64}) ")
# The subjects of a stash's commits, which `git stash pop` leaves behind.
_PART_OF_A_STASH = re.compile(r"(WIP on|On|index on|untracked files on) (\S+|\(no branch\)): ")


def find(checkouts: list[Repo], known: Iterable[str], since: float) -> list[str]:
    """Return the newest commit of each line of work that no ref reaches, in one repo with its linked worktrees.

    `known` are commits that are safe elsewhere, and `since` is when the session began. What a branch once pointed to
    was replaced on purpose, by an amend, a rebase or a reset, and does not count.
    """
    repo = checkouts[0]
    made = set(_loose_objects(repo.common, since))
    steps = set[str]()
    left = set[str]()
    for checkout in checkouts:
        for row in git(checkout.root, "log", "-g", "--format=%H %gs", "HEAD", "--", allow=[128]).split("\n"):
            commit, _, message = row.partition(" ")
            if _MADE_A_COMMIT.match(message):
                made.add(commit)
            elif _STEP_OF_A_REBASE.match(message):
                steps.add(commit)
            elif detached := _LEFT_A_DETACHED_HEAD.match(message):
                left.add(detached[1])
    candidates = [id for id, kind in present(repo.root, (made - steps) | left).items() if kind == "commit"]
    if not candidates:
        return []
    replaced = git(repo.root, "log", "-g", "--format=%H", "--branches", allow=[128]).split()
    feed = revisions(candidates, {*known, *replaced})
    words = ("log", "--format=%H %P%x00%s", "--ignore-missing", "--stdin", "--not", "--all", "--")
    rows = [row.split("\0", 1) for row in git(repo.root, *words, feed=feed, allow=[128]).split("\n")[:-1]]
    work = [ids.split() for ids, subject in rows if not _PART_OF_A_STASH.match(subject)]
    parents = {parent for _, *own_parents in work for parent in own_parents}
    return sorted(commit for commit, *_ in work if commit not in parents)


def _loose_objects(common: Path, since: float) -> Iterable[str]:
    """Yield the objects written since then. The reflog of a worktree that was removed is gone, but these are not."""
    for folder in common.glob("objects/[0-9a-f][0-9a-f]"):
        with os.scandir(folder) as entries:
            for entry in entries:
                if re.fullmatch("[0-9a-f]+", entry.name) and entry.stat().st_mtime > since:
                    yield folder.name + entry.name
