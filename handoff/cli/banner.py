"""A verdict that can be read across the room."""

from __future__ import annotations

from handoff.cli import style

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


def banner(safe: bool) -> list[str]:
    rows = [" ".join(_LETTERS[letter][row] for letter in ("SAFE" if safe else "NOT SAFE")) for row in range(5)]
    scale = 2 if 2 * len(rows[0]) + 2 < style.columns() else 1
    drawn = ["  " + "".join(("█" if cell == "#" else " ") * scale for cell in row) for row in rows]
    return ["", *(style.paint(row.rstrip(), style.GREEN if safe else style.RED) for row in drawn), ""]
