"""Colour, wrapping and tables. Users' text passes through `one_line` before it gets here."""

from __future__ import annotations

import os
import re
import shutil
import sys
import textwrap
import unicodedata
from typing import TextIO

from handoff.core.errors import Notice
from handoff.core.text import one_line

GREEN, RED, YELLOW, DIM, BOLD = "32", "31", "33", "2", "1"


def coloured(stream: TextIO | None = None) -> bool:
    return (stream or sys.stdout).isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"


def paint(text: str, code: str, stream: TextIO | None = None) -> str:
    return f"\x1b[{code}m{text}\x1b[0m" if code and text and coloured(stream) else text


def columns() -> int:
    """A pipe gets whole lines."""
    return shutil.get_terminal_size().columns if sys.stdout.isatty() else 10_000


def _cells(letter: str) -> int:
    return 0 if unicodedata.combining(letter) else 2 if unicodedata.east_asian_width(letter) in "WF" else 1


def width(text: str) -> int:
    return len(text) if text.isascii() else sum(map(_cells, text))


def fit(text: str, cells: int, keep_end: bool = False) -> str:
    if width(text) <= cells:
        return text
    kept, used = "", 1
    for letter in reversed(text) if keep_end else text:
        if (used := used + _cells(letter)) > cells:
            break
        kept += letter
    return f"…{kept[::-1]}" if keep_end else f"{kept}…"


def wrapped(text: str, first: str = "", rest: str = "  ") -> str:
    """A command in backticks is never broken, so that it can be copied."""
    glued = re.sub(r"`[^`]+`", lambda command: command[0].replace(" ", "\0"), one_line(text))
    wrapper = textwrap.TextWrapper(columns() - 1, first, rest, break_long_words=False, break_on_hyphens=False)
    return wrapper.fill(glued).replace("\0", " ")


def notice(kind: str, found: Notice, stream: TextIO | None = None) -> str:
    text = wrapped(found.message, f"{kind}: ") + "\n" + wrapped(found.hint, "  ")
    return paint(f"{kind}:", RED if kind == "error" else YELLOW, stream) + text[len(kind) + 1 :]


def table(
    header: list[str], rows: list[list[str]], shrink: dict[int, bool], colours: list[str] | None = None
) -> list[str]:
    """`shrink` names the columns that give way, and whether each keeps its end. `colours` are for the last column."""
    cells = [header, *([one_line(cell) for cell in row] for row in rows)]
    widths = [max(width(row[at]) for row in cells) for at in range(len(header))]
    while sum(widths) + 2 * (len(widths) - 1) >= columns() and max(widths[at] for at in shrink) > 8:
        widths[max(shrink, key=widths.__getitem__)] -= 1
    lines = []
    for row, colour in zip(cells, ["", *(colours or [""] * len(rows))], strict=True):
        fitted = [fit(cell, widths[at], shrink.get(at, False)) for at, cell in enumerate(row)]
        padded = [cell + " " * (widths[at] - width(cell)) for at, cell in enumerate(fitted[:-1])]
        lines.append("  ".join([*padded, paint(fitted[-1], colour)]).rstrip())
    return [paint(lines[0], DIM), *lines[1:]]
