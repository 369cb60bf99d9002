"""Printing what installing could not do, and what clearing up has freed and kept."""

from __future__ import annotations

from rich.text import Text

from handoff.cli.render.terminal import notice, paragraph, say
from handoff.core.errors import Failure, Notice
from handoff.core.messages import GcItem, InstallProblem
from handoff.core.text import as_lines, one_line, size


def show_install_problems(kind: str, problems: dict[str, InstallProblem], workstation: str = "") -> None:
    """Name each agent whose bridge is not complete, and print what to add to its read-only files."""
    where = f" on {workstation}" if workstation else ""
    for label, problem in problems.items():
        message = f"The bridge of {label}{where} could not be installed in full. {problem.notice.message}"
        hint = "Add the following where you generate your settings." if problem.additions else problem.notice.hint
        say(notice(kind, Notice(problem.notice.code, message, hint)))
        for path, addition in problem.additions.items():
            say([f"To {one_line(path)}, add:", as_lines(addition.rstrip())])


def show_gc_items(machine: str, items: list[GcItem] | Failure) -> None:
    """List what is freed and kept on one machine, or why it could not be asked."""
    if items:
        say([Text(machine, "bold")])
    if isinstance(items, Failure):
        say(notice("error", items.notice))
        return
    for item in items:
        text = f"{item.what} ({size(item.size)})" if item.size else item.what
        say(paragraph(f"{text}: {item.kept}", "  keep  ", 8) if item.kept else paragraph(text, "  free  ", 8))
