"""`handoff install`, `uninstall`, `doctor` and `gc`."""

from __future__ import annotations

import sys

from rich.text import Text

from handoff.cli.render import lines, terminal
from handoff.cli.render.terminal import paragraph, say
from handoff.core.errors import Failure
from handoff.core.messages import GcItem
from handoff.core.states import OVER
from handoff.core.text import one_line, size
from handoff.laptop import caller, workers
from handoff.laptop.commands import install as bridges
from handoff.laptop.commands.doctor import examine
from handoff.laptop.commands.gc import collect, uninstall_from
from handoff.store import workstations
from handoff.store.laptop_journal import LaptopJournal
from handoff.system import retry


def install(skipped: set[str]) -> None:
    done = bridges.install(skipped)
    for each in done:
        state = "installed" if each.changed else "already in place"
        advice = each.agent.bridge.reload_advice if each.needs_reload else ""
        say(paragraph(f"{each.agent.label} {each.agent.program.version()}: bridge {state}. {advice}"))
    if not done:
        say(paragraph("Nothing was installed: no agent that you want was found on the PATH.", indent=0))
    elif not workstations.enrolled():
        say(["Next: handoff enroll USER@HOST"])


def uninstall(purge: bool) -> None:
    removed = bridges.uninstall(journal := workers.open_journal())
    say(paragraph(f"Removed the bridge from {', '.join(removed)}." if removed else "No bridge was installed."))
    for name in workstations.enrolled():
        if not offer_removal(journal, name, purge):
            say(paragraph(f"{name} keeps handoff's hooks and copies. `handoff unenroll {name} --purge` removes them."))


def offer_removal(journal: LaptopJournal, name: str, purge: bool) -> bool:
    """True if handoff was taken off the workstation."""
    if not purge and sys.stdin.isatty() and sys.stdout.isatty():
        offer = f"{name} has handoff's hooks, and copies of what was sent, ignored files too."
        say(paragraph(f"{offer} Work that never came home would stay.", indent=0))
        purge = terminal.confirm("Remove them?")
    if purge:
        _show_items(name, uninstall_from(journal, name))
    return purge


def doctor(as_json: bool) -> int:
    checks, machine = examine(workers.open_journal()), None
    for check in checks:
        if as_json:
            lines.emit(vars(check))
            continue
        if check.machine != machine:
            say([Text(machine := check.machine, "bold")])
        mark = ("✓", "green") if check.ok else ("✗", "red")
        say(paragraph(check.detail, Text.assemble("  ", mark, f" {check.check:<13}"), 17))
        if check.fix:
            say(paragraph(check.fix, " " * 17 + "Fix: ", 17))
    return 0 if all(check.ok for check in checks) else 1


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
        _show_items(machine, items)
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


def _show_items(machine: str, items: list[GcItem] | Failure) -> None:
    if items:
        say([Text(machine, "bold")])
    if isinstance(items, Failure):
        say(terminal.notice("error", items.notice))
        return
    for item in items:
        text = f"{item.what} ({size(item.size)})" + (f": {item.kept}" if item.kept else "")
        say(paragraph(text, "  keep  " if item.kept else "  free  ", 8))
