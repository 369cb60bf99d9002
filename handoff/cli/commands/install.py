"""`handoff install` and `handoff uninstall`."""

from __future__ import annotations

import sys

from handoff.cli.commands.gc import show_items
from handoff.cli.render import terminal
from handoff.cli.render.terminal import paragraph, say
from handoff.laptop import workers
from handoff.laptop.commands import install as bridges
from handoff.laptop.commands.gc import uninstall_from
from handoff.store import workstations
from handoff.store.laptop_journal import LaptopJournal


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
        show_items(name, uninstall_from(journal, name))
    return purge
