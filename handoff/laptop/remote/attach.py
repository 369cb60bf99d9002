"""`handoff open`: the command that shows a pane of the workstation in this terminal."""

from __future__ import annotations

from handoff.core import messages
from handoff.core.records import Handoff
from handoff.laptop.handoffs import pending, selection
from handoff.link import ssh
from handoff.link.client import Link
from handoff.store import workstations
from handoff.store.laptop_journal import LaptopJournal


def open_command(journal: LaptopJournal, handoff: Handoff) -> list[str]:
    selection.require_away(handoff)
    workstation = workstations.choose(handoff.workstation)
    with Link(workstation) as link:
        pending.settle(journal, link)
        argv = link.call(messages.Attach(handoff.id))
    return ssh.command(workstation, ssh.as_data(argv), terminal=True)
