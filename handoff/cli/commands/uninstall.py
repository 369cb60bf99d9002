"""`handoff uninstall`: take the bridges out again, and offer to clear each workstation."""

from dataclasses import dataclass
from typing import Annotated

from typer import Option

from handoff.cli.render import terminal
from handoff.cli.render.terminal import paragraph, say
from handoff.cli.support.options import (
    Purge,
)
from handoff.cli.support.removal import offer_removal
from handoff.laptop.handoffs import workers
from handoff.laptop.upkeep import bridges
from handoff.store import workstations

EXAMPLES = ["uninstall", "uninstall --purge"]


@dataclass
class Options:
    purge: Purge = False
    shared: Annotated[bool, Option("--shared", help="Also from files that another machine may use.")] = False


def run(options: Options) -> int:
    """Remove the bridges, and say which had to stay."""
    journal = workers.open_journal()
    removal = bridges.uninstall(journal, options.shared)
    if removal.removed:
        say(paragraph(f"Removed the bridge from {', '.join(removal.removed)}."))
    elif not removal.shared and not removal.problems:
        say(paragraph("No bridge was installed."))
    for path, reason in removal.shared.items():
        say(paragraph(f"The bridge stays in {path}: {reason}."))
    if removal.shared:
        text = "It does nothing here. Once no machine has a session away, `handoff uninstall --shared` removes it."
        say(paragraph(text, indent=0))
    for problem in removal.problems:
        say(terminal.notice("warning", problem))
    for name in workstations.enrolled():
        if not offer_removal(journal, name, options.purge):
            say(paragraph(f"{name} keeps handoff's hooks and copies. `handoff unenroll {name} --purge` removes them."))
    return 0
