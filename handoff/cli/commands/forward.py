"""`handoff forward`: reach a session's port from this machine, until Ctrl-C."""

from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from typing import Annotated

import typer

from handoff.cli.render.terminal import paragraph, say
from handoff.cli.support import target
from handoff.cli.support.options import (
    after_id,
    split_id,
)
from handoff.core.errors import Failure
from handoff.laptop.handoffs import selection, wake, workers
from handoff.link import connection, forward
from handoff.store import workstations

EXAMPLES = ["forward 3000", "forward k3f9x2 8080:3000"]


@dataclass
class Options:
    words: Annotated[list[str], after_id("[LOCAL:]PORT", "The port there, and the one to use here.")]


def run(options: Options) -> int:
    """Forward the port over a login of its own."""
    id, named = split_id(options.words, "one PORT")
    ports = [int(port) if port.isdecimal() else 0 for port in named.split(":", 1)]
    if not all(0 < port < 65536 for port in ports):
        raise typer.BadParameter("a port is a number from 1 to 65535")
    local = ports[0]
    remote = ports[-1]
    if target.hosted(id):
        raise Failure("not_away", "The session runs on this machine.", f"Its port is at localhost:{remote}.")
    handoff = selection.the_one(workers.open_journal(), id)
    selection.require_away(handoff)
    ready = f"http://127.0.0.1:{local} reaches port {remote} on {handoff.workstation}. Ctrl-C ends it."
    workstation = workstations.choose(handoff.workstation)
    with ExitStack() as stack:
        opened = wake.if_needed(workstation.name, lambda: stack.enter_context(connection.own(workstation)))
        forward.run(workstation, opened, local, remote, partial(say, paragraph(ready)))
    return 0
