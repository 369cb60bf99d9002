"""Choosing the sessions that a command is about. In a terminal, the user picks among several."""

from __future__ import annotations

from handoff.cli.render import sessions, terminal
from handoff.core.errors import Failure
from handoff.core.session import Session
from handoff.laptop.handoffs import workers
from handoff.laptop.remote import follow
from handoff.sessions import discovery

_MOST_CHOICES = 15


def choose(query: str | None, as_json: bool) -> list[Session]:
    """Return the session that the user has named or that is obvious, or else those that they pick."""
    try:
        return [discovery.choose(query)]
    except discovery.Ambiguous as ambiguous:
        if as_json or not terminal.is_interactive():
            raise
        return _pick(ambiguous.candidates[:_MOST_CHOICES])


def _pick(candidates: list[Session]) -> list[Session]:
    numbers = [str(number + 1) for number in range(len(candidates))]
    terminal.say(sessions.table(candidates, "#", numbers, follow.open_by_session(workers.open_journal())))
    while True:
        picked = terminal.ask("Hand off which? Numbers, or Enter for none: ").replace(",", " ").split()
        if not picked:
            raise Failure("ambiguous_session", "No session was chosen.", "Run `handoff start` again, or name one.")
        if set(picked) <= set(numbers):
            return [candidates[int(number) - 1] for number in dict.fromkeys(picked)]
