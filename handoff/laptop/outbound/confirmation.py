"""Which plain and added folders may be sent in the background: those that the user has once sent by a command.

A `standby` in the settings was written with a repo in mind, whose `.gitignore` says what is private.
"""

from __future__ import annotations

from pathlib import Path

from handoff.core.errors import Failure
from handoff.core.records import Worktree
from handoff.sessions import caller, layout
from handoff.store import waivers


def record(placed: layout.Layout) -> None:
    """Remember the folders that this command sends, unless an agent runs it."""
    if (folders := _to_confirm(placed)) and not caller.is_an_agent():
        waivers.confirm_folders(folders)


def _to_confirm(placed: layout.Layout) -> set[str]:
    return {tree.source for tree in placed.worktrees if tree.plain or tree.added}


def only_confirmed(placed: layout.Layout) -> layout.Layout:
    """Return the layout without the plain and added folders that the user has never sent, nor the repos in those."""
    unconfirmed = _to_confirm(placed) - waivers.confirmed_folders()

    def is_kept(tree: Worktree) -> bool:
        is_own = not tree.plain and Path(placed.cwd).is_relative_to(tree.source)
        return is_own or not any(map(Path(tree.source).is_relative_to, unconfirmed))

    trees = list(filter(is_kept, placed.worktrees))
    if unconfirmed and not any(Path(placed.cwd).is_relative_to(tree.source) for tree in trees):
        message = f"{placed.cwd} is no repo, so it goes on standby by itself only after you have sent it once."
        raise Failure("not_confirmed", message, "Run `handoff prepare` or `handoff start` there, in a terminal.")
    return layout.with_trees(placed, trees)
