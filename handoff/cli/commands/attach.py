"""`handoff open`, on the laptop or on the workstation itself."""

from __future__ import annotations

import os
import sys

from handoff.core.errors import Failure
from handoff.laptop import workers
from handoff.laptop.commands import control
from handoff.mux import registry
from handoff.store.workstation_journal import WorkstationJournal
from handoff.system import login
from handoff.workstation.hosted import HostedHandoff
from handoff.workstation.requests.control import reopen


def open_pane(id: str | None) -> None:
    journal = workers.open_journal()
    here = [record.id for record in WorkstationJournal.hosted_here() if record.id.startswith(id or "")]
    if here and (id or not journal.unfinished()):
        if len(here) > 1:
            raise Failure("which_handoff", f"Several sessions run here: {', '.join(here)}.", "Give one of these ids.")
        argv = _local(here[0])
    else:
        argv = control.open_command(journal, control.the_one(journal, id))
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
