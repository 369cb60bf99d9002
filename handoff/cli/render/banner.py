"""A verdict that can be read across the room."""

from __future__ import annotations

from rich.text import Text

from handoff.cli.render import terminal

_LETTERS = {
    "S": ("####", "#   ", "####", "   #", "####"),
    "A": (" ## ", "#  #", "####", "#  #", "#  #"),
    "F": ("####", "#   ", "### ", "#   ", "#   "),
    "E": ("####", "#   ", "### ", "#   ", "####"),
    "N": ("#  #", "## #", "# ##", "#  #", "#  #"),
    "O": ("####", "#  #", "#  #", "#  #", "####"),
    "T": ("###", " # ", " # ", " # ", " # "),
    " ": (" ",) * 5,
}


def banner(safe: bool) -> list[Text]:
    """Return SAFE or NOT SAFE in letters five lines high."""
    rows = [" ".join(_LETTERS[letter][row] for letter in ("SAFE" if safe else "NOT SAFE")) for row in range(5)]
    scale = 2 if 2 * len(rows[0]) + 2 < terminal.console().width else 1
    drawn = ["  " + "".join(("█" if cell == "#" else " ") * scale for cell in row) for row in rows]
    return [Text(row.rstrip(), "green" if safe else "red") for row in ("", *drawn, "")]
