"""Typing into an agent that has no other way to be given a prompt."""

from __future__ import annotations

import re
import unicodedata

ENTER, ESCAPE, DOWN = "\r", "\x1b", "\x1b[B"


def is_command(prompt: str) -> bool:
    visible = "".join(letter for letter in prompt if unicodedata.category(letter) != "Cf").strip()
    return visible.startswith(("/", "!")) or bool(re.fullmatch(r"exit|quit|:w?q!?", visible, re.I))


def as_text(prompt: str) -> str:
    """With a backslash before what would be taken for a command, and a space that closes any list of completions."""
    return "\\" * is_command(prompt) + prompt.strip() + " "
