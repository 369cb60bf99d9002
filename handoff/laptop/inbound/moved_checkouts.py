"""Following a checkout that the user has moved or renamed while its session was away."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain
from pathlib import Path

from handoff.core import choices
from handoff.core.errors import Failure
from handoff.core.laptop_record import Handoff
from handoff.core.phases import Phase
from handoff.core.records import Worktree
from handoff.git.run import is_checkout, present
from handoff.laptop.handoffs import shipments
from handoff.store.laptop_journal import LaptopJournal
from handoff.system import dirs, folder_search


def follow(journal: LaptopJournal, handoff: Handoff, into: Path | None = None) -> dict[str, str]:
    """Look for each checkout that is no longer at its path, record those that are found, and return their new paths.

    One that is still the same folder is taken at once. Another with its commits must be chosen, or be `into`.
    """
    result = handoff.back.result
    is_beside = handoff.phase is Phase.RETURNED and result is not None and result.overlaps and not result.rejoined
    is_waiting = handoff.phase in (Phase.RUNNING, Phase.ENDED) and not handoff.is_pull
    moves: dict[str, str] = {}
    if (is_beside or is_waiting) and not handoff.takeover.foreign:
        for tree in sorted(handoff.spec.worktrees, key=lambda tree: len(tree.source)):
            is_with_another = any(Path(tree.source).is_relative_to(old) for old in moves)
            if not is_with_another and _is_gone(tree) and (found := _find(handoff, tree, into)):
                moves[tree.source] = str(found)
    if into and str(into) not in (*moves.values(), *(tree.source for tree in handoff.spec.worktrees)):
        message = f"{dirs.short(into)} is not a checkout of handoff {handoff.id} that has moved."
        raise Failure("no_clone", message, "Give --into the new path of a checkout whose old one is gone.")
    if moves:
        journal.record_moved_checkouts(handoff.id, moves)
    return moves


def followed(journal: LaptopJournal, handoff: Handoff) -> Handoff:
    """Return the handoff with the paths that its checkouts have now."""
    return journal.get(handoff.id) if follow(journal, handoff) else handoff


def _is_gone(tree: Worktree) -> bool:
    # An editor or a shell may have made the old folder again.
    return not os.path.isdir(tree.source) if tree.plain else not is_checkout(Path(tree.source))


def _find(handoff: Handoff, tree: Worktree, into: Path | None) -> Path | None:
    if into and _could_be(handoff, tree, into):
        return into
    alike = []
    for folder in dict.fromkeys(_candidates(tree)):
        with suppress(OSError):
            is_same = folder.stat().st_ino == handoff.sent.inodes.get(tree.place)
            if (is_same or not tree.plain) and _could_be(handoff, tree, folder):
                if is_same:
                    return folder
                alike.append(folder)
    # A linked worktree that the user has removed is not to be found in another one.
    if not alike or tree.role == "worktree":
        return None
    question = f"{dirs.short(tree.source)} is gone. Which of these has taken its place?"
    return choices.offer(question, {dirs.short(folder): folder for folder in alike})


def _candidates(tree: Worktree) -> Iterator[Path]:
    """Yield the folders around the current one, those near the old path, and those near the top of the home folder."""
    near = next(folder for folder in Path(tree.source).parents if folder.is_dir())
    tops = [near] * (len(near.parts) > 2) + [Path.home().resolve()]
    return chain([Path.cwd(), *Path.cwd().parents], *map(folder_search.below, dict.fromkeys(tops)))


def _could_be(handoff: Handoff, tree: Worktree, folder: Path) -> bool:
    """Return whether the folder has the commit that was sent. With no commit, one of the files will do."""
    is_taken = any(str(folder) == other.source for other in handoff.spec.worktrees)
    if is_taken or folder.is_relative_to(dirs.data().resolve()) or os.path.exists(folder / ".git") == tree.plain:
        return False
    with suppress(Failure, OSError, KeyError):
        sent = shipments.last_sent(handoff).repos[tree.place]
        if sent["head"]:
            return bool(present(folder, [sent["head"]]))
        return any(os.path.lexists(folder / name) for name in sent["files"])
    return False
