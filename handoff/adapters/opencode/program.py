"""The program of opencode 1.x."""

from __future__ import annotations

from handoff.adapters.opencode import INFO
from handoff.adapters.support.opencode.program import SharedProgram


class OpenCodeProgram(SharedProgram):
    info, major = INFO, 1

    def signed_in(self) -> bool:
        listed = self.run(self.require(), "models", "--pure", check=False).stdout.split()
        # These are listed whoever asks.
        return any(not model.startswith("opencode/") for model in listed) or (self.data / "auth.json").exists()
