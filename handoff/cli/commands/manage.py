"""`handoff install`, `uninstall`, `doctor` and `gc`."""

from __future__ import annotations

from rich.text import Text

from handoff.cli.render import lines, terminal
from handoff.cli.render.terminal import paragraph, say
from handoff.core.errors import Failure
from handoff.core.text import size
from handoff.laptop import workers
from handoff.laptop.commands import install as bridges
from handoff.laptop.commands.doctor import examine
from handoff.laptop.commands.gc import collect
from handoff.store import workstations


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


def uninstall() -> None:
    removed = bridges.uninstall(workers.open_journal())
    say([f"Removed the bridge from {', '.join(removed)}." if removed else "No bridge was installed."])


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


def gc(dry_run: bool) -> int:
    freed, found = 0, collect(workers.open_journal(), dry_run)
    for machine, items in found.items():
        if items:
            say([Text(machine, "bold")])
        if isinstance(items, Failure):
            say(terminal.notice("error", items.notice))
            continue
        for item in items:
            freed += 0 if item.kept else item.size
            text = f"{item.what} ({size(item.size)})" + (f": {item.kept}" if item.kept else "")
            say(paragraph(text, "  keep  " if item.kept else "  free  ", 8))
    say([f"{'Would free' if dry_run else 'Freed'} {size(freed)}."])
    return 1 if any(isinstance(items, Failure) for items in found.values()) else 0
