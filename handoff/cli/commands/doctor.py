"""`handoff doctor`."""

from __future__ import annotations

from rich.text import Text

from handoff.cli.render import lines
from handoff.cli.render.terminal import paragraph, say
from handoff.laptop.handoffs import workers
from handoff.laptop.upkeep.health import examine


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
