"""sessions, start, status, open, cancel and back. Each imports late, so that `--help` and completion stay quick."""

import os
import sys
from typing import TYPE_CHECKING, Annotated

import typer

from handoff.cli.options import Id, Json, Now, OptionalId, complete_sessions, complete_workstations, examples

if TYPE_CHECKING:
    from handoff.store.journal import Journal


def register(app: typer.Typer) -> None:
    app.command(
        epilog=examples("start", 'start "login bug" --to ws', "start --all", 'start --prompt "Run the tests too."')
    )(start)
    app.command(epilog=examples("status", "status k3f9x2 --watch --json"))(status)
    app.command("open", epilog=examples("open", "open k3f9x2"))(open_pane)
    app.command(epilog=examples("back", "back k3f9x2", "back --all"))(back)
    app.command(epilog=examples("cancel k3f9x2", "cancel k3f9x2 --force"))(cancel)
    app.command(epilog=examples("sessions", "sessions --json"))(sessions)
    app.command(hidden=True)(window)


def open_journal() -> "Journal":
    """Any command revives a worker that has died."""
    from handoff.flow import watch
    from handoff.store.journal import Journal

    journal = Journal.open()
    watch.revive_all(journal)
    return journal


def sessions(as_json: Json = False) -> None:
    """List recent sessions of every agent, live ones first."""
    from handoff.cli import listing
    from handoff.flow import orders
    from handoff.flow import sessions as finder

    away = {handoff.visit.session: handoff for handoff in orders.away(open_journal())}
    listing.show_sessions(finder.recent(30), away, as_json)


def start(
    session: Annotated[
        str | None,
        typer.Argument(
            metavar="[SESSION]",
            help="An id, the start of one, or part of a title. Left out: the session in this folder.",
            autocompletion=complete_sessions,
            show_default=False,
        ),
    ] = None,
    to: Annotated[
        str | None,
        typer.Option(
            metavar="NAME", help="The workstation, if there are several.", autocompletion=complete_workstations
        ),
    ] = None,
    prompt: Annotated[
        str | None, typer.Option(metavar="TEXT", help='In place of "Continue where you left off."')
    ] = None,
    group: Annotated[str | None, typer.Option(metavar="DOTTED", help="Space and tab, as in alis.os.cli.v1.")] = None,
    everything: Annotated[bool, typer.Option("--all", help="Every live session on this machine.")] = False,
    now: Now = False,
    detach: Annotated[bool, typer.Option("--detach", help="Return at once. Exit 0 then means only recorded.")] = False,
    as_json: Json = False,
) -> None:
    """Move a session to the workstation. Exits 0 once the laptop may close."""
    if everything and session is not None:
        raise typer.BadParameter("give a session or --all, not both")
    from handoff.cli import journeys

    journeys.start(open_journal(), session, everything, to, prompt, group, now, detach, as_json)


def status(
    id: OptionalId = None,
    watching: Annotated[bool, typer.Option("--watch", help="Follow changes. With an ID, until the verdict.")] = False,
    as_json: Json = False,
) -> None:
    """Show all handoffs, or one in full."""
    from handoff.cli import journeys

    journeys.show_status(open_journal(), id, watching, as_json)


def open_pane(id: OptionalId = None) -> None:
    """Attach to the session's pane on the workstation."""
    from handoff.cli import attach

    argv = attach.command(open_journal(), id)
    if argv:
        sys.stdout.flush()
        os.execvp(argv[0], argv)


def cancel(
    id: Id,
    force: Annotated[
        bool, typer.Option("--force", help="Free it here even if the workstation cannot be reached.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Stop the agent there, and free the session here.

    What it did on the workstation is kept, and `handoff back` fetches it.
    """
    from handoff.cli import journeys

    journeys.cancel(open_journal(), id, force, as_json)


def back(
    id: OptionalId = None,
    everything: Annotated[bool, typer.Option("--all", help="Every session that is away.")] = False,
    now: Now = False,
    as_json: Json = False,
) -> None:
    """Bring a session and its work home. Starts no agent."""
    if everything and id is not None:
        raise typer.BadParameter("give an id or --all, not both")
    from handoff.cli import journeys

    journeys.back(open_journal(), id, everything, now, as_json)


def window(ids: list[str]) -> None:
    from handoff.cli import journeys

    journeys.window(open_journal(), ids)
