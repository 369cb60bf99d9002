"""`handoff open`: attach this terminal to a session's pane, from the laptop or on the workstation itself."""

import os
import sys
from dataclasses import dataclass

from handoff.cli.support import target
from handoff.cli.support.options import (
    AwayId,
)
from handoff.core import messages
from handoff.core.errors import Failure
from handoff.laptop.handoffs import pending, selection, workers
from handoff.link import ssh
from handoff.link.client import Link
from handoff.mux import registry as multiplexers
from handoff.store import workstations
from handoff.store.workstation_journal import WorkstationJournal
from handoff.system import login
from handoff.workstation.requests.control import reopen
from handoff.workstation.session.hosted import HostedHandoff

EXAMPLES = ["open", "open k3f9x2"]


@dataclass
class Options:
    id: AwayId = None


def run(options: Options) -> int:
    """Reopen the pane if it is gone, and become the program that shows it."""
    hosted = target.hosted(options.id)
    command = _command_here(hosted.id) if hosted else _command_over_ssh(options.id)
    if command is None:
        return 0
    if not sys.stdin.isatty():
        message = "The pane is there, but showing it needs a terminal."
        raise Failure("no_terminal", message, "Run `handoff open` in one.")
    os.execvp(command[0], command)


def _command_over_ssh(id: str | None) -> list[str]:
    journal = workers.open_journal()
    handoff = selection.the_one(journal, id)
    selection.require_away(handoff)
    workstation = workstations.choose(handoff.workstation)
    with Link(workstation) as link:
        pending.settle(journal, link)
        command = link.call(messages.Attach(handoff.id))
    return ssh.command(workstation, ssh.as_data(command), terminal=True)


def _command_here(id: str) -> list[str] | None:
    """Return what to run in this terminal, or None if the multiplexer around it has brought the pane forward."""
    hosted = HostedHandoff(WorkstationJournal.open(), id)
    # Make this before the login's environment is adopted, so that it sees the terminal's own variables.
    around_us = multiplexers.named(hosted.record().multiplexer)
    login.adopt(login.interactive_environment())
    if resumed_by_hand := reopen(hosted):
        return resumed_by_hand
    command = hosted.multiplexer.focus(id)
    if around_us.inside() and around_us.where(id):
        around_us.show_inside(id)
        return None
    return command
