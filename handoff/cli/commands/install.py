"""`handoff install` and `handoff uninstall`."""

from __future__ import annotations

import sys

from handoff.cli.commands.gc import show_items
from handoff.cli.render import terminal
from handoff.cli.render.terminal import paragraph, say
from handoff.core.errors import Notice
from handoff.core.messages import InstallProblem
from handoff.core.text import as_lines, one_line
from handoff.laptop.handoffs import workers
from handoff.laptop.upkeep import bridges
from handoff.laptop.upkeep.cleanup import uninstall_from
from handoff.store import workstations
from handoff.store.laptop_journal import LaptopJournal
from handoff.system import dirs


def install(skipped: set[str]) -> int:
    done = bridges.install(skipped)
    for each in done:
        if not each.problem:
            state = "installed" if each.changed else "already in place"
            advice = each.agent.bridge.reload_advice if each.needs_reload else ""
            where = f" in {dirs.short(each.agent.bridge.file)}" if each.agent.program.changed_home() else ""
            say(paragraph(f"{each.agent.label} {each.agent.program.version()}: bridge {state}{where}. {advice}"))
    problems = {each.agent.label: each.problem for each in done if each.problem}
    show_problems("error", problems)
    if not done:
        say(paragraph("Nothing was installed: no agent that you want was found on the PATH.", indent=0))
    elif len(problems) < len(done) and not workstations.enrolled():
        say(["Next: handoff enroll USER@HOST"])
    return 1 if problems else 0


def show_problems(kind: str, problems: dict[str, InstallProblem], workstation: str = "") -> None:
    """Name each agent whose bridge is not complete, and print what to add to its read-only files."""
    for label, problem in problems.items():
        where = f" on {workstation}" if workstation else ""
        message = f"The bridge of {label}{where} could not be installed in full. {problem.notice.message}"
        hint = "Add the following where you generate your settings." if problem.additions else problem.notice.hint
        say(terminal.notice(kind, Notice(problem.notice.code, message, hint)))
        for path, addition in problem.additions.items():
            say([f"To {one_line(path)}, add:", as_lines(addition.rstrip())])


def uninstall(purge: bool, shared_too: bool) -> None:
    removal = bridges.uninstall(journal := workers.open_journal(), shared_too)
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
