"""Which keys do what in Claude Code's input box, after the user's keybindings.json."""

from __future__ import annotations

import json
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from handoff.adapters.support import keys

_SUBMIT = "chat:submit"
_DEFAULTS = {"enter": _SUBMIT, "escape": "chat:cancel", "ctrl+s": "chat:stash"}


@dataclass(frozen=True)
class Keys:
    """What to press for each action. It is None if no key that can be sent has the action."""

    submit: list[str] | None
    cancel: list[str] | None
    # Puts a draft aside until the next prompt has been sent.
    stash: list[str] | None


def read(home: Path) -> Keys:
    """Return the keys as they are now. Claude Code reloads the file when it changes, and ignores a broken one."""
    named: dict[str, str | None] = dict(_DEFAULTS)
    with suppress(OSError, ValueError, TypeError, KeyError, AttributeError):
        blocks = json.loads((home / "keybindings.json").read_bytes())["bindings"]
        chat = [block["bindings"] for block in blocks if block["context"] == "Chat"]
        named |= {name: action for bindings in chat for name, action in bindings.items()}
    # By what is sent, since a key has several names.
    actions = {tuple(strokes): action for name, action in named.items() if (strokes := keys.strokes(name))}
    # The box itself takes an Enter that has no action as the order to send.
    actions["\r",] = actions["\r",] or _SUBMIT
    chord_starts = {strokes[:1] for strokes, action in actions.items() if action and len(strokes) > 1}

    def key_for(action: str) -> list[str] | None:
        return next((list(key) for key in actions if actions[key] == action and key not in chord_starts), None)

    return Keys(*map(key_for, _DEFAULTS.values()))
