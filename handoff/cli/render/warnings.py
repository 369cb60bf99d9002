"""Warnings as a person reads them. Each thing that a warning lists has a line of its own."""

from __future__ import annotations

from rich.text import Text

from handoff.cli.render import terminal
from handoff.cli.render.terminal import paragraph
from handoff.core.errors import Notice, Part
from handoff.core.text import counted, one_line

# More names than this share their lines.
_MOST_LINES = 12


def warning(notice: Notice) -> list[Text]:
    """Return a warning, with its hint below it."""
    if not notice.parts:
        return terminal.notice("warning", notice)
    label = Text.assemble(("warning:", "yellow"), " ")
    found = []
    for heading in dict.fromkeys(part.heading for part in notice.parts):
        parts = [part for part in notice.parts if part.heading == heading]
        found += paragraph(f"{heading}:", label) + _listed(parts)
    return found + paragraph(notice.hint, "  ")


def _listed(parts: list[Part]) -> list[Text]:
    plain = [part.name for part in parts if not part.command]
    found = names(plain, 4) if len(plain) > _MOST_LINES else []
    for part in parts:
        if part.command or len(plain) <= _MOST_LINES:
            found += paragraph(part.name, "    ", 6) + add_command(part.command, 6)
    return found


def add_command(command: str, indent: int) -> list[Text]:
    """Return the command that adds something on the workstation. It is never wrapped, so that it can be copied."""
    lead = " " * indent
    return (
        [Text(f"{lead}To add it there, fill in any blanks and run:", "dim"), Text(lead + one_line(command))]
        if command
        else []
    )


def names(listed: list[str], indent: int) -> list[Text]:
    """Return names with commas between them, as many on a line as fit. No name is broken or cut."""
    room = terminal.console().width - 2 - indent
    rows: list[str] = []
    for name in map(one_line, listed):
        if rows and Text(f"{rows[-1]}, {name}").cell_len <= room:
            rows[-1] += f", {name}"
        else:
            rows.append(name)
    return [Text(" " * indent + row + ("," if number < len(rows) else "")) for number, row in enumerate(rows, 1)]


def unchanged(count: int, id: str) -> list[Text]:
    """Return the one line that stands for what the user knows already, if there is any such thing."""
    return [Text(f"{counted(count, 'note')} that you know of: handoff status {id}", "dim")] if count else []
