"""The handoff that a command is about, and the way to it: over the link, or on the workstation itself."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from handoff.core import lookup
from handoff.core.errors import Failure
from handoff.core.records import Handoff
from handoff.laptop.handoffs import workers
from handoff.workstation.local import endpoint

if TYPE_CHECKING:
    from handoff.laptop.remote.client import Contact


def hosted(words: str | None) -> Handoff | None:
    """The one that is meant, if this machine runs it. Its own handoffs come first, where it has both."""
    here, journal = endpoint.handoffs(), workers.open_journal()
    if words is not None:
        own = lookup.matching(journal.unfinished(), words)
        return lookup.one(here, words) if not own and lookup.matching(here, words) else None
    if not here or journal.unfinished():
        return None
    nearby = [each for each in here if any(Path.cwd().is_relative_to(tree.path or "") for tree in each.spec.worktrees)]
    if len(nearby or here) > 1:
        raise lookup.several("Several sessions run here", here)
    return (nearby or here)[0]


@contextmanager
def reach(words: str | None, also_over: bool = False) -> Iterator[tuple[Handoff, Contact | endpoint.LocalEndpoint]]:
    if handoff := hosted(words):
        yield handoff, endpoint.LocalEndpoint()
        return
    from handoff.laptop.handoffs import selection
    from handoff.laptop.remote.client import Contact

    handoff = selection.the_one(workers.open_journal(), words)
    if not (also_over and handoff.granted):
        selection.require_away(handoff)
    with closing(Contact(handoff.workstation)) as contact:
        yield handoff, contact


def starts_an_id(word: str) -> bool:
    journal = workers.open_journal()
    return journal.has(word) or any(each.id.startswith(word) for each in journal.unfinished() + endpoint.handoffs())


def require_laptop(words: str | None, command: str) -> None:
    if handoff := hosted(words):
        hint = f"Run `handoff {command} {handoff.id}` on {handoff.spec.sender or 'its laptop'}."
        raise Failure("not_away", f"Handoff {handoff.id} was sent to this machine.", hint)
