"""Pi's local files in a checkout, and its trust in a project."""

from __future__ import annotations

import json
from pathlib import Path

from handoff.adapters.local_setup import LocalSetup
from handoff.adapters.pi.program import PiProgram
from handoff.adapters.support import bridges
from handoff.adapters.support.documents import read_json


class PiLocalSetup(LocalSetup):
    names = (".pi", ".agents", "AGENTS.override.md", "AGENTS.md", "AGENTS.MD", "CLAUDE.md", "CLAUDE.MD")

    def __init__(self, program: PiProgram) -> None:
        self._program = program

    def copy_trust(self, original: Path, copy: Path) -> None:
        """The nearest folder with an answer counts, whether that is yes or no."""
        path = self._program.home / "trust.json"
        saved = read_json(path)
        answers = [saved[str(up)] for up in (original, *original.parents) if saved.get(str(up)) is not None]
        if answers and str(copy) not in saved:
            bridges.rewrite(path, json.dumps(saved | {str(copy): answers[0]}, indent=2) + "\n")
