"""`handoff doctor`: check this machine and every workstation."""

from dataclasses import dataclass
from itertools import groupby

from rich.text import Text

from handoff.cli.render import lines
from handoff.cli.render.terminal import paragraph, say
from handoff.cli.support.options import (
    Json,
)
from handoff.core.text import one_line
from handoff.laptop.handoffs import workers
from handoff.laptop.upkeep.health import Check, examine

EXAMPLES = ["doctor"]


@dataclass
class Options:
    as_json: Json = False


def run(options: Options) -> int:
    """Print each check, with the fix for one that fails. The exit code is 1 if any does."""
    checks = examine(workers.open_journal())
    if options.as_json:
        for check in checks:
            lines.emit(vars(check))
    else:
        for machine, own in groupby(checks, lambda check: check.machine):
            say([Text(machine, "bold")])
            for check in own:
                _show(check)
    return 0 if all(check.ok for check in checks) else 1


def _show(check: Check) -> None:
    mark = ("✓", "green") if check.ok else ("✗", "red")
    name = f"{one_line(check.check):<12} " if len(check.check) <= 12 else f"{one_line(check.check)}: "
    say(paragraph(check.detail, Text.assemble("  ", mark, f" {name}"), 17))
    if check.fix:
        say(paragraph(check.fix, " " * 17 + "Fix: ", 17))
