"""Typing into an agent that has no other way to be given a prompt."""

from __future__ import annotations

import re
import unicodedata

ENTER = "\r"
ESCAPE = "\x1b"
DOWN = "\x1b[B"


def is_command(prompt: str) -> bool:
    """Return whether an agent's input box would take the prompt for a command."""
    visible = "".join(letter for letter in prompt if unicodedata.category(letter) != "Cf").strip()
    return visible.startswith(("/", "!")) or bool(re.fullmatch(r"exit|quit|:w?q!?", visible, re.I))


def as_text(prompt: str) -> str:
    """Return the prompt as it must be typed to reach the model as text.

    A backslash goes before what would be taken for a command, and a final space closes any list of completions.
    """
    escape = "\\" if is_command(prompt) else ""
    return f"{escape}{prompt.strip()} "
