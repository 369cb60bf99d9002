"""`handoff gc`."""

from __future__ import annotations

import sys

from rich.text import Text

from handoff.cli.render import terminal
from handoff.cli.render.terminal import paragraph, say
from handoff.core.errors import Failure
from handoff.core.messages import GcItem
from handoff.core.states import OVER
from handoff.core.text import one_line, size
from handoff.laptop.handoffs import workers
from handoff.laptop.sessions import caller
from handoff.laptop.upkeep.cleanup import collect
from handoff.system import retry


def gc(id: str | None, dry_run: bool, force: bool) -> int:
    journal = workers.open_journal()
    only = None if id is None else journal.find(id)
    if only and only.phase not in OVER:
        hint = f"Run `handoff back {only.id}` or `handoff cancel {only.id}` first."
        raise Failure("session_away", f"Handoff {only.id} is not over.", hint)
    if only and force:
        caller.require_user("delete work")
        # Its worker may still be tidying up.
        retry.until(lambda: not workers.has_worker(only.id), 10, 0.1)
        if not _list_losses(collect(journal, True, only, force).get(only.workstation, []), only.workstation, dry_run):
            return 1
    found = collect(journal, dry_run, only, force)
    for machine, items in found.items():
        show_items(machine, items)
    freed = sum(item.size for items in found.values() if isinstance(items, list) for item in items if not item.kept)
    say([f"{'Would free' if dry_run else 'Freed'} {size(freed)}."])
    return 1 if any(isinstance(items, Failure) for items in found.values()) else 0


def _list_losses(items: list[GcItem] | Failure, workstation: str, dry_run: bool) -> bool:
    """False if the user then keeps them."""
    if isinstance(items, Failure):
        raise items
    if not (losses := [name for item in items for name in item.only_there]):
        return True
    say([f"Only on {workstation}:", *(f"  {one_line(name)}" for name in losses)])
    return dry_run or not (sys.stdin.isatty() and sys.stdout.isatty()) or terminal.confirm("Delete it for good?")


def show_items(machine: str, items: list[GcItem] | Failure) -> None:
    if items:
        say([Text(machine, "bold")])
    if isinstance(items, Failure):
        say(terminal.notice("error", items.notice))
        return
    for item in items:
        text = f"{item.what} ({size(item.size)})" + (f": {item.kept}" if item.kept else "")
        say(paragraph(text, "  keep  " if item.kept else "  free  ", 8))
