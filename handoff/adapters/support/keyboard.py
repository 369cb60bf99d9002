"""Typing into an agent that has no other way to be given a prompt."""

from __future__ import annotations

import re
import unicodedata

ENTER, ESCAPE, DOWN = "\r", "\x1b", "\x1b[B"


def as_text(prompt: str) -> str:
    """With a backslash before what would be taken for a command, and a space that closes any list of completions."""
    visible = "".join(letter for letter in prompt if unicodedata.category(letter) != "Cf").strip()
    is_command = visible.startswith(("/", "!")) or re.fullmatch(r"exit|quit|:w?q!?", visible, re.I)
    return "\\" * bool(is_command) + prompt.strip() + " "
