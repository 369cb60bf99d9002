"""Typing a prompt into Claude Code. Whatever reaches it in another way is not taken for the user's word.

All text is pasted, line breaks too, since a paste means the same in each of vim's modes and with any keybindings.
"""

from __future__ import annotations

import re
import time

from handoff.adapters.base.runner import Pane
from handoff.adapters.claude.keybindings import Keys
from handoff.adapters.support import keyboard
from handoff.system import retry

# Between two rules at the foot of the screen: its marker, unless that has scrolled away, and its text. The user's
# status line below it is indented, and may hold anything.
_BOX = re.compile(r"(?s)(?:─[^\n]*\n(\u276f|!)|─ ↑ \d+ more[^\n]*\n)((?:(?!\n─).)*)\n─[^\n]*(?:\n(?!─)[^\n]*){0,12}\Z")
# For a screen reader nothing is framed, and the box is the end of the screen.
_FLAT_BOX = re.compile(r"(?s)\A(?!.*\n───).*\n(\$)(?=\s|\Z)((?:(?!\n(?:you|claude): ).)*)\Z")
_LEAVES_WITH_ESCAPE = re.compile(r"-- (INSERT|VISUAL[ A-Z]*) --")
# Ctrl-C cannot be rebound. It ends a turn, and with no turn it empties the box.
_CTRL_C = "\x03"
_BACKSPACE = "\x7f"
# A longer paste, or one of several lines, reaches the model as quoted material.
_PIECE = 400
_SHOW_SECONDS = 3


def content(pane: Pane) -> str | None:
    """Return what the input box shows, or None if a dialog has its place.

    The text has no spaces, has `!` first in shell mode, and may be only a hint.
    """
    screen = pane.screen().rstrip()
    box = _BOX.search(screen) or _FLAT_BOX.search(screen)
    if box is None:
        return None
    text = "".join(box[2].split())
    return f"!{text}" if box[1] == "!" else text


def obstacle(pane: Pane, keys: Keys) -> str:
    """Return what on the screen keeps a prompt from being typed, or nothing."""
    shown = content(pane)
    if shown is None:
        keyboard.require_screen(pane)
        return "a dialog in the pane"
    if not shown:
        return ""
    is_in_the_way = "draft stashed" in pane.screen() or (keys.stash is None and not _is_hint(shown))
    return "a half-typed line in the pane" if is_in_the_way else ""


def _is_hint(shown: str) -> bool:
    return bool(re.fullmatch(r'Try".*"', shown))


def _submit_key(keys: Keys) -> list[str]:
    if keys.submit is None:
        raise keyboard.not_sent("Claude Code's keybindings.json there has no usable key for `chat:submit`")
    return keys.submit


def interrupt(pane: Pane, keys: Keys) -> None:
    """End the running turn, unless the prompt that is to follow could not be sent."""
    _submit_key(keys)
    if keys.cancel == [keyboard.ESCAPE] and _LEAVES_WITH_ESCAPE.search(pane.screen()):
        # In vim mode the first Escape only changes the mode.
        pane.press(keyboard.ESCAPE)
        retry.until(lambda: not _LEAVES_WITH_ESCAPE.search(pane.screen()), 1, 0.05)
    keyboard.press(pane, keys.cancel or [_CTRL_C])


def submit(pane: Pane, keys: Keys, prompt: str, after_draft: bool) -> None:
    """Type a prompt and send it, or raise why not. It is sent only once the box shows the text, as a prompt.

    With `after_draft` it follows what is in the box. Otherwise that is put aside.
    """
    submit_key = _submit_key(keys)
    text = keyboard.as_text(prompt)
    if after_draft:
        text = f"\n\n{text}"
    before = content(pane)
    if before and not after_draft and keys.stash:
        keyboard.press(pane, keys.stash)
        retry.until(lambda: content(pane) != before, 1, 0.05)
    if (content(pane) or "").startswith("!"):
        # With nothing in it, shell mode is not put aside.
        pane.press(_BACKSPACE)
        if not retry.until(lambda: not (content(pane) or "").startswith("!"), 1, 0.05):
            raise keyboard.not_sent("Claude Code's input box stays in shell mode")
    for piece in re.findall(rf"[^\n]{{1,{_PIECE}}}|\n", text):
        pane.paste(piece)
        time.sleep(0.02)
    end = "".join(re.findall(r"\w", text, re.A))[-20:]

    def is_shown() -> bool:
        shown = content(pane) or ""
        letters = "".join(re.findall(r"\w", shown, re.A))
        return bool(shown) and (
            letters.endswith(end) or (bool(letters) and end.endswith(letters) and "↑" in pane.screen())
        )

    if not retry.until(is_shown, _SHOW_SECONDS + len(text) / 5000, 0.05):
        if content(pane):
            pane.press(_CTRL_C)
        raise keyboard.not_sent("Claude Code's input box did not show it")
    keyboard.press(pane, submit_key)
    # It takes invisible characters out, and then wants the key again.
    if not text.isascii() and retry.until(lambda: "review your prompt" in pane.screen(), 0.5, 0.1) and is_shown():
        keyboard.press(pane, submit_key)
