"""`handoff open`, on the laptop or on the workstation itself, and `handoff forward`."""

from __future__ import annotations

import os
import sys
from functools import partial

from handoff.cli.commands import target
from handoff.cli.render import terminal
from handoff.core.errors import Failure
from handoff.laptop.handoffs import selection, workers
from handoff.laptop.remote import attach
from handoff.link import forward
from handoff.mux import registry
from handoff.store import workstations
from handoff.store.workstation_journal import WorkstationJournal
from handoff.system import login
from handoff.workstation.requests.control import reopen
from handoff.workstation.session.hosted import HostedHandoff


def open_pane(id: str | None) -> None:
    if here := target.hosted(id):
        argv = _local(here.id)
    else:
        argv = attach.open_command(journal := workers.open_journal(), selection.the_one(journal, id))
    if argv and not sys.stdin.isatty():
        raise Failure(
            "no_terminal", "The pane is there, but showing it needs a terminal.", "Run `handoff open` in one."
        )
    if argv:
        os.execvp(argv[0], argv)


def _local(id: str) -> list[str] | None:
    """What to run in this terminal; None if the pane has been brought forward in the multiplexer around it."""
    hosted = HostedHandoff(WorkstationJournal.open(), id)
    multiplexer = registry.named(hosted.record().multiplexer)
    login.adopt(login.interactive_environment())
    if by_hand := reopen(hosted):
        return by_hand
    argv = registry.named(multiplexer.name).focus(id)
    if multiplexer.inside() and multiplexer.where(id):
        multiplexer.show_inside(id)
        return None
    return argv


def forward_port(id: str | None, local: int, port: int) -> None:
    if target.hosted(id):
        raise Failure("not_away", "The session runs on this machine.", f"Its port is at localhost:{port}.")
    selection.require_away(handoff := selection.the_one(workers.open_journal(), id))
    said = f"http://127.0.0.1:{local} reaches port {port} on {handoff.workstation}. Ctrl-C ends it."
    forward.run(workstations.choose(handoff.workstation), local, port, partial(terminal.say, terminal.paragraph(said)))
