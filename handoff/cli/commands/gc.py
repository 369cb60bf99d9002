"""`handoff gc`: free what finished handoffs have left, except work that exists nowhere else."""

from dataclasses import dataclass
from typing import Annotated

import typer
from typer import Option

from handoff.cli.render import terminal, upkeep
from handoff.cli.render.terminal import say
from handoff.cli.support import completion
from handoff.cli.support.options import (
    id_argument,
)
from handoff.core.errors import Failure
from handoff.core.laptop_record import Handoff
from handoff.core.phases import OVER
from handoff.core.text import one_line, size
from handoff.laptop.handoffs import workers
from handoff.laptop.upkeep.cleanup import collect
from handoff.sessions import caller
from handoff.store.laptop_journal import LaptopJournal
from handoff.system import retry

EXAMPLES = ["gc --dry-run", "gc k3f9x2 --force"]


@dataclass
class Options:
    id: Annotated[str | None, id_argument("Only this handoff.", completion.finished)] = None
    dry_run: Annotated[bool, Option("--dry-run", help="Show the plan, and delete nothing.")] = False
    force: Annotated[bool, Option("--force", help="With an ID: also delete what exists only there.")] = False

    def __post_init__(self) -> None:
        if self.force and self.id is None:
            raise typer.BadParameter("--force deletes one handoff's work, so it needs an ID")


def run(options: Options) -> int:
    """Free what is spare on every machine, and list what goes and what stays."""
    journal = workers.open_journal()
    only = None if options.id is None else journal.find(options.id)
    if only and only.phase not in OVER:
        hint = f"Run `handoff back {only.id}` or `handoff cancel {only.id}` first."
        raise Failure("session_away", f"Handoff {only.id} is not over.", hint)
    if only and options.force and not _confirm_losses(journal, only, options.dry_run):
        return 1
    by_machine = collect(journal, options.dry_run, only, options.force)
    freed = 0
    for machine, items in by_machine.items():
        upkeep.show_gc_items(machine, items)
        if isinstance(items, list):
            freed += sum(item.size for item in items if not item.kept)
    say([f"{'Would free' if options.dry_run else 'Freed'} {size(freed)}."])
    return 1 if any(isinstance(items, Failure) for items in by_machine.values()) else 0


def _confirm_losses(journal: LaptopJournal, handoff: Handoff, dry_run: bool) -> bool:
    """List the work that --force would delete for good. Return False if the user then keeps it."""
    caller.require_user("delete work")
    # Its worker may still be tidying up.
    retry.until(lambda: not workers.has_worker(handoff.id), 10, 0.1)
    items = collect(journal, dry_run=True, only=handoff, force=True).get(handoff.workstation, [])
    if isinstance(items, Failure):
        raise items
    losses = [name for item in items for name in item.only_there]
    if not losses:
        return True
    say([f"Only on {handoff.workstation}:", *(f"  {one_line(name)}" for name in losses)])
    return dry_run or not terminal.is_interactive() or terminal.confirm("Delete it for good?")
