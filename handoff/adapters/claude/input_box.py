"""Typing a prompt into Claude Code. Whatever reaches it in another way is not taken for the user's word."""

from __future__ import annotations

import re
import time

from handoff.adapters.base import Pane
from handoff.adapters.support import keyboard
from handoff.system import retry

_BOX = re.compile(r"(?s)─[^\n]*\n(?:\u276f|!)((?:(?!\n─).)*)\n─[^\n]*(?:\n[^\n─]*){0,12}\Z")
# Ctrl-S puts a draft aside until the next prompt has been sent. Ctrl-J breaks a line.
_STASH, _NEW_LINE = "\x13", "\n"
# A longer paste, or one of several lines, reaches the model as quoted material.
_PIECE = 400
_SHOW_SECONDS = 3


def _content(pane: Pane) -> str | None:
    """Without spaces. It may be a hint in place of text. None if a dialog has taken the box's place."""
    box = _BOX.search(pane.screen().rstrip())
    return "".join(box[1].split()) if box else None


def obstacle(pane: Pane) -> str:
    if (content := _content(pane)) is None:
        return "a dialog in the pane"
    return "a half-typed line in the pane" if content and "draft stashed" in pane.screen() else ""


def submit(pane: Pane, prompt: str) -> None:
    """Enter is pressed only once the box shows the text."""
    text = keyboard.as_text(prompt)
    if before := _content(pane):
        pane.press(_STASH)
        retry.until(lambda: _content(pane) != before, 1, 0.05)
    for number, line in enumerate(text.split("\n")):
        if number:
            pane.press(_NEW_LINE)
        for at in range(0, len(line), _PIECE):
            pane.paste(line[at : at + _PIECE])
            time.sleep(0.02)
    end = "".join(re.findall(r"\w", text, re.A))[-20:]

    def is_shown() -> bool:
        content = _content(pane) or ""
        return bool(content) and "".join(re.findall(r"\w", content, re.A)).endswith(end)

    if retry.until(is_shown, _SHOW_SECONDS + len(text) / 5000, 0.05):
        pane.press(keyboard.ENTER)
        # It takes invisible characters out, and then wants Enter again.
        if not text.isascii() and retry.until(lambda: "review your prompt" in pane.screen(), 0.5, 0.1) and is_shown():
            pane.press(keyboard.ENTER)
