"""Which keys do what in Codex's UI, after the user's `[tui.keymap]`."""

from __future__ import annotations

from typing import Any

from handoff.adapters.support import keys


class Keymap:
    """The keymap in the settings that Codex says it has loaded."""

    def __init__(self, settings: dict[str, Any]) -> None:
        self._contexts: dict[str, Any] = (settings.get("tui") or {}).get("keymap") or {}

    def submit(self) -> list[str] | None:
        """Return what to press to send a prompt, or None if no key that can be sent does that."""
        return self._key("submit", "enter", "composer", "global")

    def interrupt(self) -> list[str] | None:
        """Return what to press to end a turn, or None if no key that can be sent does that."""
        return self._key("interrupt_turn", "esc", "chat")

    def _key(self, action: str, default: str, *contexts: str) -> list[str] | None:
        """Return the action's first usable key, from the first context that binds it. An empty list unbinds it."""
        bound = ((self._contexts.get(context) or {}).get(action) for context in contexts)
        names = next((each for each in bound if each is not None), default)
        for name in [names] if isinstance(names, str) else names:
            first, _, rest = name.partition(" ")
            if first == "leader" and action != "leader":
                parts = self._key("leader", "ctrl-x", "global"), keys.strokes(rest)
                if parts[0] and parts[1]:
                    return parts[0] + parts[1]
            elif strokes := keys.strokes(name):
                return strokes
        return None
