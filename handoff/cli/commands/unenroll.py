"""`handoff unenroll`: forget a workstation, and offer to clear it."""

from dataclasses import dataclass
from typing import Annotated

from typer import Argument

from handoff.cli.render.terminal import paragraph, say
from handoff.cli.support import completion
from handoff.cli.support.options import (
    Purge,
)
from handoff.cli.support.removal import offer_removal
from handoff.laptop.handoffs import workers
from handoff.laptop.upkeep import bridges, enrollment
from handoff.store import workstations

EXAMPLES = ["unenroll ws", "unenroll ws --purge"]


@dataclass
class Options:
    name: Annotated[str, Argument(metavar="NAME", autocompletion=completion.workstations)]
    purge: Purge = False


def run(options: Options) -> int:
    """Forget the workstation, unless a session is there."""
    journal = workers.open_journal()
    name = workstations.choose(options.name).name
    bridges.end_standbys_or_refuse(journal, name)
    is_purged = offer_removal(journal, name, options.purge)
    enrollment.unenroll(journal, name, is_purged)
    say(paragraph(f"Forgot {name}." if is_purged else f"Forgot {name}. Nothing on it was deleted."))
    return 0
