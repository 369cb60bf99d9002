"""Refusing a tool call that names a path from before the session moved.

That path may exist on this machine too, as something else.
"""

from __future__ import annotations

import re

from handoff.store import board

# Arguments that say where to act. The others hold content, which may mention any path.
_PLACES = ("command", "cmd", "workdir", "cwd", "directory", "path", "filePath", "file_path", "notebook_path", "pattern")
_PATCHES = ("patchText", "patch", "input")


def refusal(agent: str, session: str, arguments: object) -> str | None:
    """Return why the call may not run, or None if it names none of the session's old paths."""
    moves: dict[str, str] = (board.read(board.NOTES, agent, session) or {}).get("moves", {})
    return turned_back(moves, arguments) if moves else None


def turned_back(moves: dict[str, str], arguments: object) -> str | None:
    """Return a refusal that gives the new path for each old one in the arguments, or None if they name none."""
    if not isinstance(arguments, dict):
        return None
    text = "\n".join(_places(str(arguments[key])) for key in (*_PLACES, *_PATCHES) if key in arguments)
    # The longest name wins, so that a new path which lies below an old one is not taken for it.
    names = sorted({*moves, *moves.values()}, key=len, reverse=True)
    if not any(old in text for old in moves):
        return None
    pattern = rf"(?:(?<![\w./~-])|(?<=file://)|(?<=\s-\w))({'|'.join(map(re.escape, names))})(?![\w-]|\.\w)"
    found = [name for name in dict.fromkeys(re.findall(pattern, text)) if moves.get(name, name) != name]
    if not found:
        return None
    changes = "; ".join(f"{old} is now {moves[old]}" for old in found)
    return f"Not run: this session has moved to another machine. {changes}. Make the call again with the new path."


def _places(text: str) -> str:
    """Return the part of an argument that names files. In a patch, that is only its headings."""
    if "*** Begin Patch" in text:
        return "\n".join(line for line in text.split("\n") if line.startswith("*** "))
    return text
