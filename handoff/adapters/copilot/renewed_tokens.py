"""Keeping the tokens in a handoff's copy of config.json the same as in the workstation's own.

With no keyring, Copilot CLI keeps its tokens in that file. A sign-in through Microsoft Entra gets a new token in place
of the old one, so whichever file was not renewed would be left with a spent token.
"""

from __future__ import annotations

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

from handoff.adapters.copilot.program import TOKENS
from handoff.adapters.support import hook_settings
from handoff.core.errors import Failure
from handoff.system import files


class RenewedTokens:
    """Follows two files that have the same tokens now."""

    def __init__(self, own: Path, copy: Path) -> None:
        self._own = own.resolve()
        self._copy = copy
        self._shared = _tokens(hook_settings.read(copy))

    def share(self) -> None:
        """Give the tokens that one file has gained to the other. If both have changed, the workstation's count."""
        if not self._shared:
            return
        # One may be half written. The next call reads it again.
        with suppress(Failure, OSError):
            states = {path: hook_settings.read(path) for path in (self._own, self._copy)}
            renewed = [tokens for tokens in map(_tokens, states.values()) if tokens != self._shared]
            # Signing out is no renewal.
            if not renewed or not renewed[0]:
                return
            for path, state in states.items():
                if _tokens(state) != renewed[0]:
                    files.write(path, json.dumps(state | renewed[0], indent=2))
            self._shared = renewed[0]


def _tokens(state: dict[str, Any]) -> dict[str, Any]:
    return {key: state[key] for key in TOKENS if state.get(key)}
