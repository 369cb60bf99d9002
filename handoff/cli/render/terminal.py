"""Paragraphs, tables and questions, for a terminal or a pipe."""

from __future__ import annotations

import functools
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from rich.cells import cell_len
from rich.console import Console, ConsoleOptions
from rich.measure import Measurement
from rich.table import Table
from rich.text import Text, divide_line  # type: ignore[attr-defined]

from handoff.core.errors import Notice
from handoff.core.text import one_line

# As wide as a space, but no place to break a line.
_GLUE = "\N{BRAILLE PATTERN BLANK}"


class _Console(Console):
    def on_broken_pipe(self) -> None:
        """Let the error through. rich would exit with 1, which means "not safe to close"."""
        raise BrokenPipeError


@functools.cache
def console(stderr: bool = False) -> Console:
    """Return the console of one of the two outputs. A pipe gets whole lines, and no colour."""
    is_terminal = (sys.stderr if stderr else sys.stdout).isatty()
    width = None if is_terminal else 10_000
    return _Console(stderr=stderr, force_terminal=is_terminal, width=width, markup=False, emoji=False, highlight=False)


def say(lines: Iterable[Text | str], stderr: bool = False) -> None:
    """Print lines as they are, with no further wrapping."""
    for line in lines:
        console(stderr).print(line, soft_wrap=True)


def is_interactive() -> bool:
    """Return whether a person can be asked something."""
    return sys.stdin.isatty() and sys.stdout.isatty()


def ask(question: str) -> str:
    """Print a question, and return the line that the user types."""
    print(question, end="", flush=True)
    return sys.stdin.readline().strip()


def confirm(question: str) -> bool:
    """Ask a question whose default is no, and return whether the user says yes."""
    return ask(f"{question} [y/N] ".lstrip()).lower() in ("y", "yes")


def pick(question: str, labels: list[str]) -> str | None:
    """List the labels by number, and return the one that the user picks, or None for none."""
    numbered = {str(number): label for number, label in enumerate(labels, 1)}
    say(paragraph(question, indent=0))
    say(Text.assemble(f"{number:>3}  ", cell(label, width=console().width - 6)) for number, label in numbered.items())
    while (typed := ask("Which? A number, or Enter for none: ")) and typed not in numbered:
        pass
    return numbered.get(typed)


def paragraph(text: str, first: Text | str = "", indent: int = 2) -> list[Text]:
    """Wrap text to the terminal, after the label `first`. A path or a command in backticks is never broken."""
    glued = re.sub(r"`[^`]+`", lambda command: command[0].replace(" ", _GLUE), one_line(text))
    whole = Text.assemble(first, glued)
    # The label fills the first line's indent, so that much of it is left out when the breaks are worked out.
    own = min(indent, len(first))
    breaks = divide_line(whole.plain[own:], console().width - 1 - indent, fold=False)
    lines = list(whole.divide(own + at for at in breaks))
    for number, line in enumerate(lines):
        line.plain = line.plain.replace(_GLUE, " ")
        line.rstrip()
        line.pad_left(indent if number else 0)
    return lines


def notice(kind: str, found: Notice) -> list[Text]:
    """Return an error or a warning, with its hint below it."""
    label = Text.assemble((f"{kind}:", "red" if kind == "error" else "yellow"), " ")
    return paragraph(_with_short_paths(found.message), label) + paragraph(_with_short_paths(found.hint), "  ")


def _with_short_paths(text: str) -> str:
    """Write the home folder as `~` in a terminal. A command in backticks may have quoted it, and stays as it is."""
    if not console().is_terminal or not Path.home().name:
        return text
    homes = "|".join(re.escape(str(home)) for home in (Path.home().resolve(), Path.home()))
    return re.sub(rf"(`[^`]+`)|(?<![\w/.-])(?:{homes})(?=/)", lambda found: found[1] or "~", text)


def cell(text: str, style: str = "", width: int | None = None) -> Text:
    """Return users' text as one line that is cut, and never wrapped."""
    made = Text(one_line(text), style, no_wrap=True, overflow="ellipsis")
    if width:
        made.truncate(width)
    return made


class PathCell:
    """A table's cell for a path, which loses its start where there is too little room."""

    def __init__(self, path: str) -> None:
        self._path = one_line(path)

    def __rich_measure__(self, _: Console, __: ConsoleOptions) -> Measurement:
        return Measurement(1, cell_len(self._path))

    def __rich_console__(self, _: Console, options: ConsoleOptions) -> Iterator[Text]:
        yield Text(cell(self._path[::-1], width=options.max_width).plain[::-1], no_wrap=True)


def table(header: Sequence[str], rows: Iterable[Sequence[Text | PathCell]], gives_way: Sequence[str]) -> list[Text]:
    """Return a line for the header and for each row. Only the columns named in `gives_way` are ever cut."""
    made = Table(box=None, pad_edge=False, header_style="dim")
    for name in header:
        made.add_column(cell(name), no_wrap=name not in gives_way)
    for row in rows:
        made.add_row(*row)
    options = console().options.update_width(console().width - 1)
    rendered = console().render_lines(made, options, pad=False)
    lines = [Text.assemble(*((segment.text, segment.style or "") for segment in line)) for line in rendered]
    for line in lines:
        line.rstrip()
    return lines
