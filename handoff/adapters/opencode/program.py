"""The program of opencode 1.x, where it differs from that of OpenCode 2."""

from __future__ import annotations

from handoff.adapters.opencode import INFO
from handoff.adapters.support.opencode.program import SharedProgram


class OpenCodeProgram(SharedProgram):
    """opencode 1.x on this machine."""

    info = INFO
    major = 1

    def signed_in(self) -> bool:
        if (self.data / "auth.json").exists():
            return True
        listed = self.run(self.require(), "models", "--pure", check=False).stdout.split()
        # These are listed whoever asks.
        return any(not model.startswith("opencode/") for model in listed)
