"""Finding the handoff that a user means by an id, its start, part of a title, or the current folder."""

from __future__ import annotations

from pathlib import Path

from handoff.core import choices
from handoff.core.errors import Failure
from handoff.core.laptop_record import Handoff
from handoff.core.phases import OVER
from handoff.core.text import one_line, some

_MOST_OFFERED = 15


def matching(handoffs: list[Handoff], words: str) -> list[Handoff]:
    """List the handoffs whose id starts with `words`, or else whose session's id or title matches them.

    If any of those is open, the ones that are over are left out.
    """
    if not words:
        return []
    matches = [handoff for handoff in handoffs if handoff.id.startswith(words)]
    if not matches:
        last_of_each_session = {handoff.spec.session: handoff for handoff in handoffs if _names_session(words, handoff)}
        matches = list(last_of_each_session.values())
    return [handoff for handoff in matches if handoff.phase not in OVER] or matches


def _names_session(words: str, handoff: Handoff) -> bool:
    return handoff.spec.session.startswith(words) or words.casefold() in handoff.spec.title.casefold()


def from_here(handoffs: list[Handoff]) -> list[Handoff]:
    """List the handoffs that left from a checkout around the current folder."""
    return [each for each in handoffs if any(Path.cwd().is_relative_to(tree.source) for tree in each.spec.worktrees)]


def one(handoffs: list[Handoff], words: str) -> Handoff:
    """Return the only handoff that matches."""
    found = matching(handoffs, words)
    if not found:
        raise Failure("unknown_handoff", f"No handoff has the id or title {words!r}.", "`handoff status` lists them.")
    return among(f"Several handoffs match {words!r}", found) if len(found) > 1 else found[0]


def among(opening: str, found: list[Handoff]) -> Handoff:
    """Return the one of several that the user picks. If they cannot be asked, raise the error that lists them."""
    labelled = {f"{each.id}  {each.workstation}  {one_line(each.spec.title)}": each for each in found[-_MOST_OFFERED:]}
    if picked := choices.offer(f"{opening}.", labelled):
        return picked
    listed = some([f"{handoff.id} ({one_line(handoff.spec.title, 30)})" for handoff in found])
    raise Failure("which_handoff", f"{opening}: {listed}.", "Give one of these ids.")
