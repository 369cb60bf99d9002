"""`handoff open`: attach this terminal to a session's pane, from the laptop or on the workstation itself."""

import os
import subprocess
import sys
from dataclasses import dataclass

from handoff.cli.support import target
from handoff.cli.support.options import (
    AwayId,
)
from handoff.core import messages
from handoff.core.errors import Failure
from handoff.laptop.handoffs import pending, selection, wake, workers
from handoff.link import connection, ssh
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
    """Reopen the pane if it is gone, and show it."""
    hosted = target.hosted(options.id)
    if not hosted:
        return _open_over_ssh(options.id)
    command = _command_here(hosted.id)
    if command is None:
        return 0
    _require_terminal()
    os.execvp(command[0], command)


def _require_terminal() -> None:
    if not sys.stdin.isatty():
        message = "The pane is there, but showing it needs a terminal."
        raise Failure("no_terminal", message, "Run `handoff open` in one.")


def _open_over_ssh(id: str | None) -> int:
    journal = workers.open_journal()
    handoff = selection.the_one(journal, id)
    selection.require_away(handoff)
    workstation = workstations.choose(handoff.workstation)
    with wake.reach(workstation) as link:
        pending.settle(journal, link)
        attach = link.call(messages.Attach(handoff.id))
    _require_terminal()
    # ssh sends its own TERM with the request for a terminal, so this is the one variable that crosses.
    if terminal_type := ssh.terminal_type(workstation):
        os.environ["TERM"] = terminal_type
    with connection.command(workstation, attach, terminal=True) as command:
        if not workstation.tunnel:
            os.execvp(command[0], command)
        # This process holds the connection that has answered the challenge.
        return subprocess.run(command).returncode


def _command_here(id: str) -> list[str] | None:
    """Return what to run in this terminal, or None if the multiplexer around it has brought the pane forward."""
    hosted = HostedHandoff(WorkstationJournal.open(), id)
    # Make this before the login's environment is adopted, so that it sees the terminal's own variables.
    around_us = multiplexers.named(hosted.record().multiplexer)
    login.adopt(login.interactive_environment())
    if resumed_by_hand := reopen(hosted):
        return resumed_by_hand
    command = hosted.multiplexer.focus(id)
    if around_us.inside() and around_us.show_inside(id):
        return None
    return command
