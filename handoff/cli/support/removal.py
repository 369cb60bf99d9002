"""Offering to take handoff off a workstation that the user is done with."""

from __future__ import annotations

from handoff.cli.render import terminal, upkeep
from handoff.laptop.upkeep.cleanup import uninstall_from
from handoff.store.laptop_journal import LaptopJournal


def offer_removal(journal: LaptopJournal, name: str, purge: bool) -> bool:
    """Take handoff off the workstation if the user gave --purge or now agrees. Return whether that was done."""
    if not purge and terminal.is_interactive():
        offer = f"{name} has handoff's hooks, and copies of what was sent, ignored files too."
        terminal.say(terminal.paragraph(f"{offer} Work that never came home would stay.", indent=0))
        purge = terminal.confirm("Remove them?")
    if purge:
        upkeep.show_gc_items(name, uninstall_from(journal, name))
    return purge
