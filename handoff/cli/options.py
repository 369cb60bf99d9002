"""Arguments and options that several commands share, and what the shell offers for them."""

from __future__ import annotations

from contextlib import suppress
from typing import Annotated

import typer


def complete_handoffs(incomplete: str) -> list[tuple[str, str]]:
    from handoff.flow import watch
    from handoff.store.journal import Journal
    from handoff.store.ledger import Ledger

    with suppress(Exception):
        journal = Journal.open()
        visits = [journal.get(id).visit for id in watch.overview(journal)] + [
            guest.visit for guest in Ledger.guests_here() if guest.visit
        ]
        return [(visit.id, _plain(visit.title)) for visit in visits if visit.id.startswith(incomplete)]
    return []


def complete_workstations(incomplete: str) -> list[str]:
    from handoff.store import workstations

    with suppress(Exception):
        return [name for name in workstations.enrolled() if name.startswith(incomplete)]
    return []


def complete_sessions(incomplete: str) -> list[tuple[str, str]]:
    from handoff.flow import sessions

    with suppress(Exception):
        return [
            (session.id, _plain(session.title)) for session in sessions.recent(20) if session.id.startswith(incomplete)
        ]
    return []


def _plain(title: str) -> str:
    """zsh evaluates what it is given to complete."""
    return "".join(letter if letter.isalnum() or letter in ".,-" else " " for letter in title[:50])


Json = Annotated[bool, typer.Option("--json", help="Print one JSON object a line, and nothing else.")]
Now = Annotated[bool, typer.Option("--now", help="Interrupt a running tool, and do not wait for it.")]
_ID = typer.Argument(metavar="[ID]", help="The handoff's id.", autocompletion=complete_handoffs, show_default=False)
OptionalId = Annotated[str | None, _ID]
Id = Annotated[str, typer.Argument(metavar="ID", help="The handoff's id.", autocompletion=complete_handoffs)]


def examples(*lines: str) -> str:
    return "\b\nExamples:\n" + "\n".join(f"  handoff {line}" for line in lines)
