"""The handoff that a command is about, and the way to it: over the link, or on the workstation itself."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from handoff.core import lookup
from handoff.core.errors import Failure
from handoff.core.laptop_record import Handoff
from handoff.core.messages import Endpoint
from handoff.laptop.handoffs import selection, workers
from handoff.laptop.inbound import moved_checkouts
from handoff.laptop.remote.client import RemoteEndpoint
from handoff.workstation.local.endpoint import LocalEndpoint, hosted_handoffs


def hosted(words: str | None) -> Handoff | None:
    """Return the handoff that is meant, if this machine runs it. A machine's own handoffs come first."""
    here = hosted_handoffs()
    own = workers.open_journal().unfinished()
    if words is not None:
        return lookup.one(here, words) if lookup.matching(here, words) and not lookup.matching(own, words) else None
    if not here or own:
        return None
    nearby = [each for each in here if any(Path.cwd().is_relative_to(tree.path or "") for tree in each.spec.worktrees)]
    candidates = nearby or here
    return lookup.among("Several sessions run here", here) if len(candidates) > 1 else candidates[0]


@contextmanager
def reach(
    words: str | None, also_over: bool = False, with_checkouts: bool = False
) -> Iterator[tuple[Handoff, Endpoint]]:
    """Yield the handoff and its endpoint. The session must be away, or with `also_over` have been away once.

    A command that reads the laptop's checkouts asks `with_checkouts`, and any that has been moved is then looked for.
    """
    if handoff := hosted(words):
        yield handoff, LocalEndpoint()
        return
    journal = workers.open_journal()
    handoff = selection.the_one(journal, words)
    if with_checkouts:
        handoff = moved_checkouts.followed(journal, handoff)
    if not (also_over and handoff.granted):
        selection.require_away(handoff)
    with closing(RemoteEndpoint(handoff.workstation)) as endpoint:
        yield handoff, endpoint


def starts_an_id(word: str) -> bool:
    """Return whether this is a handoff's id, or the start of an open one's."""
    journal = workers.open_journal()
    return journal.has(word) or any(each.id.startswith(word) for each in journal.unfinished() + hosted_handoffs())


def require_laptop(words: str | None, command: str) -> None:
    """Refuse a command that only the handoff's laptop can run."""
    if handoff := hosted(words):
        hint = f"Run `handoff {command} {handoff.id}` on {handoff.spec.sender or 'its laptop'}."
        raise Failure("not_away", f"Handoff {handoff.id} was sent to this machine.", hint)
