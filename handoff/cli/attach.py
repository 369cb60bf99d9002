"""`handoff open`, on the laptop or on the workstation itself."""

from __future__ import annotations

import os
import sys

from handoff.core.errors import Failure
from handoff.flow import orders, workers
from handoff.store.ledger import Ledger


def open_pane(id: str | None) -> None:
    journal = workers.open_journal()
    here = [guest.id for guest in Ledger.guests_here() if guest.id.startswith(id or "")]
    if here and (id or not journal.unfinished()):
        if len(here) > 1:
            raise Failure("which_handoff", f"Several sessions run here: {', '.join(here)}.", "Give one of these ids.")
        argv = _local(here[0])
    else:
        argv = orders.open_command(journal, orders.the_one(journal, id))
    if argv and not sys.stdin.isatty():
        raise Failure(
            "no_terminal", "The pane is there, but showing it needs a terminal.", "Run `handoff open` in one."
        )
    if argv:
        os.execvp(argv[0], argv)


def _local(id: str) -> list[str] | None:
    """What to run in this terminal; None if the pane has been brought forward in the multiplexer around it."""
    from handoff.endpoint import control
    from handoff.endpoint.stay import Stay
    from handoff.mux import registry
    from handoff.system import login

    stay = Stay(Ledger.open(), id)
    multiplexer = registry.named(stay.guest().multiplexer)
    login.adopt(login.interactive_environment())
    if by_hand := control.reopen(stay):
        return by_hand
    argv = registry.named(multiplexer.name).focus(id)
    if multiplexer.inside() and multiplexer.where(id):
        multiplexer.show_inside(id)
        return None
    return argv
