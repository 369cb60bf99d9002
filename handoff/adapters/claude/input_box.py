"""Typing a prompt into Claude Code. Whatever reaches it in another way is not taken for the user's word."""

from __future__ import annotations

import re
import time

from handoff.adapters.base.runner import Pane
from handoff.adapters.support import keyboard
from handoff.system import retry

# Between two rules at the foot of the screen: its marker, unless that has scrolled away, and its text.
_BOX = re.compile(r"(?s)(?:─[^\n]*\n(\u276f|!)|─ ↑ \d+ more[^\n]*\n)((?:(?!\n─).)*)\n─[^\n]*(?:\n[^\n─]*){0,12}\Z")
# Ctrl-S puts a draft aside until the next prompt has been sent.
_STASH = "\x13"
# Ctrl-J breaks a line.
_NEW_LINE = "\n"
# Ctrl-C empties the box.
_CLEAR = "\x03"
_BACKSPACE = "\x7f"
# A longer paste, or one of several lines, reaches the model as quoted material.
_PIECE = 400
_SHOW_SECONDS = 3


def content(pane: Pane) -> str | None:
    """Return what the input box shows, or None if a dialog has its place.

    The text has no spaces, has `!` first in shell mode, and may be only a hint.
    """
    box = _BOX.search(pane.screen().rstrip())
    if box is None:
        return None
    text = "".join(box[2].split())
    return f"!{text}" if box[1] == "!" else text


def obstacle(pane: Pane) -> str:
    """Return what on the screen keeps a prompt from being typed, or nothing."""
    shown = content(pane)
    if shown is None:
        return "a dialog in the pane"
    return "a half-typed line in the pane" if shown and "draft stashed" in pane.screen() else ""


def submit(pane: Pane, prompt: str, after_draft: bool) -> None:
    """Type a prompt and send it. Enter is pressed only once the box shows the text, as a prompt.

    With `after_draft` it follows what is in the box. Otherwise that is put aside.
    """
    text = keyboard.as_text(prompt)
    if after_draft:
        text = f"\n\n{text}"
    before = content(pane)
    if before and not after_draft:
        pane.press(_STASH)
        retry.until(lambda: content(pane) != before, 1, 0.05)
    if (content(pane) or "").startswith("!"):
        # With nothing in it, shell mode is not put aside.
        pane.press(_BACKSPACE)
        if not retry.until(lambda: not (content(pane) or "").startswith("!"), 1, 0.05):
            return
    for number, line in enumerate(text.split("\n")):
        if number:
            pane.press(_NEW_LINE)
        for at in range(0, len(line), _PIECE):
            pane.paste(line[at : at + _PIECE])
            time.sleep(0.02)
    end = "".join(re.findall(r"\w", text, re.A))[-20:]

    def is_shown() -> bool:
        shown = content(pane) or ""
        letters = "".join(re.findall(r"\w", shown, re.A))
        return bool(shown) and (
            letters.endswith(end) or (bool(letters) and end.endswith(letters) and "↑" in pane.screen())
        )

    if retry.until(is_shown, _SHOW_SECONDS + len(text) / 5000, 0.05):
        pane.press(keyboard.ENTER)
        # It takes invisible characters out, and then wants Enter again.
        if not text.isascii() and retry.until(lambda: "review your prompt" in pane.screen(), 0.5, 0.1) and is_shown():
            pane.press(keyboard.ENTER)
    elif content(pane):
        pane.press(_CLEAR)
