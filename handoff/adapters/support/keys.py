"""What a terminal sends for a key, by the name that the key has in an agent's settings, such as `ctrl+enter`."""

from __future__ import annotations

import re

_MODIFIERS = {"shift": 1, "alt": 2, "opt": 2, "option": 2, "meta": 2, "ctrl": 4, "control": 4}
_CHARACTERS = {"enter": "\r", "return": "\r", "escape": "\x1b", "esc": "\x1b", "tab": "\t", "space": " "}
_CHARACTERS |= {"backspace": "\x7f", "minus": "-"}
# The number and the last letter of each other key's sequence.
_SEQUENCES = {"up": "1A", "down": "1B", "right": "1C", "left": "1D", "home": "1H", "end": "1F", "delete": "3~"}
_SEQUENCES |= {"pageup": "5~", "pagedown": "6~"}
_SEQUENCES |= {f"f{n}": f"{code}~" for n, code in enumerate((11, 12, 13, 14, 15, 17, 18, 19, 20, 21, 23, 24), 1)}


def strokes(name: str) -> list[str] | None:
    """Return what to send for a key, or for each key of a chord such as `ctrl+x ctrl+s`. None if that is not known."""
    found = [_stroke(part) for part in name.lower().replace("page-", "page").split()]
    return found if found and all(found) else None


def _stroke(name: str) -> str:
    *modifiers, key = re.split(r"[+-](?=.)", name)
    if not set(modifiers) <= _MODIFIERS.keys():
        return ""
    held = sum({_MODIFIERS[modifier] for modifier in modifiers})
    if sequence := _SEQUENCES.get(key):
        number, letter = sequence[:-1], sequence[-1]
        if held:
            return f"\x1b[{number};{held + 1}{letter}"
        return f"\x1b[{sequence}" if letter == "~" else f"\x1b[{letter}"
    character = _CHARACTERS.get(key, key)
    if len(character) != 1:
        return ""
    if not held:
        return character
    # With Ctrl, these letters would be taken for Backspace, Tab and Enter.
    if held == _MODIFIERS["ctrl"] and "a" <= character <= "z" and character not in "him":
        return chr(ord(character) - ord("a") + 1)
    # The form of kitty's keyboard protocol, which can tell every combination apart.
    return f"\x1b[{ord(character)};{held + 1}u"
