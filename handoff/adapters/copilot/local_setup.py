"""Copilot CLI's local files in a checkout, and its trusted folders."""

from __future__ import annotations

import json
import re
from pathlib import Path

from handoff.adapters.base.local_setup import LocalSetup, counterparts
from handoff.adapters.copilot.program import CopilotProgram
from handoff.adapters.support import bridges

_OPENING_COMMENTS = re.compile(r"(\s*//.*\n)*")


class CopilotLocalSetup(LocalSetup):
    """Gives a copy of a checkout the trust that Copilot CLI has for the original."""

    names = (".github", ".agents", ".claude", ".mcp.json", "AGENTS.md", "CLAUDE.md", "GEMINI.md")

    def __init__(self, program: CopilotProgram) -> None:
        self._program = program

    def copy_trust(self, original: Path, copy: Path) -> None:
        """Trust the copy if the original is trusted.

        A trusted folder covers all below it, so the one that counts may lie above the checkout.
        """
        path = self._program.home / "config.json"
        state = self._program.state()
        trusted = state.get("trustedFolders", [])
        covered = [
            counterpart
            for folder, counterpart in counterparts(original, copy)
            if any(Path(folder).is_relative_to(each) for each in trusted)
        ]
        if covered and not any(copy.is_relative_to(each) for each in trusted):
            comments = _OPENING_COMMENTS.match(bridges.read_settings(path))
            body = json.dumps(state | {"trustedFolders": [*trusted, covered[0]]}, indent=2)
            bridges.rewrite(path, f"{comments[0] if comments else ''}{body}\n")
