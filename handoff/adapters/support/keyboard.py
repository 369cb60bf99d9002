"""Typing into an agent that has no other way to be given a prompt."""

from __future__ import annotations

import re
import time
import unicodedata

from handoff.adapters.base.runner import Pane
from handoff.core.errors import Failure
from handoff.system import retry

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


def press(pane: Pane, strokes: list[str]) -> None:
    """Press a key, or the keys of a chord one by one."""
    for number, stroke in enumerate(strokes):
        if number:
            time.sleep(0.05)
        pane.press(stroke)


def require_screen(pane: Pane) -> None:
    """Raise if nothing can be read of the pane, which is then out of reach and shows no dialog that would pass."""
    if not retry.until(lambda: pane.screen().strip(), 2, 0.2):
        raise not_sent("the multiplexer does not show the agent's pane")


def not_sent(why: str) -> Failure:
    """Return the failure for a prompt that could not be typed."""
    return Failure("prompt_dropped", f"handoff could not type the prompt: {why}.", "Type it there: `handoff open`.")
