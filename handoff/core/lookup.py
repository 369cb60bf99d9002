"""Which handoff a user means."""

from __future__ import annotations

from pathlib import Path

from handoff.core.errors import Failure
from handoff.core.records import Handoff
from handoff.core.states import OVER
from handoff.core.text import one_line, some


def matching(handoffs: list[Handoff], words: str) -> list[Handoff]:
    """By the start of an id, or else as `start` finds a session. One that is away hides those that are over."""
    found = [each for each in handoffs if words and each.id.startswith(words)]
    if words and not found:
        named = [h for h in handoffs if h.spec.session.startswith(words) or words.casefold() in h.spec.title.casefold()]
        # Of a session's trips, the last.
        found = list({each.spec.session: each for each in named}.values())
    return [each for each in found if each.phase not in OVER] or found


def from_here(handoffs: list[Handoff]) -> list[Handoff]:
    """Those that left from a checkout around the current folder."""
    return [each for each in handoffs if any(Path.cwd().is_relative_to(tree.source) for tree in each.spec.worktrees)]


def one(handoffs: list[Handoff], words: str) -> Handoff:
    found = matching(handoffs, words)
    if not found:
        raise Failure("unknown_handoff", f"No handoff has the id or title {words!r}.", "`handoff status` lists them.")
    if len(found) > 1:
        raise several(f"Several handoffs match {words!r}", found)
    return found[0]


def several(opening: str, found: list[Handoff]) -> Failure:
    listed = some([f"{handoff.id} ({one_line(handoff.spec.title, 30)})" for handoff in found])
    return Failure("which_handoff", f"{opening}: {listed}.", "Give one of these ids.")
