"""Pi's local files in a checkout, and its trust in a project."""

from __future__ import annotations

import json
from pathlib import Path

from handoff.adapters.base.local_setup import LocalSetup
from handoff.adapters.pi.program import PiProgram
from handoff.adapters.support import bridges
from handoff.adapters.support.documents import read_json


class PiLocalSetup(LocalSetup):
    """Gives a copy of a checkout the trust that Pi has for the original."""

    names = (".pi", ".agents", "AGENTS.override.md", "AGENTS.md", "AGENTS.MD", "CLAUDE.md", "CLAUDE.MD")

    def __init__(self, program: PiProgram) -> None:
        self._program = program

    def copy_trust(self, original: Path, copy: Path) -> None:
        path = self._program.trust_file
        saved = read_json(path)
        answer = self._program.saved_trust(original)
        if answer is not None and str(copy) not in saved:
            bridges.rewrite(path, json.dumps(saved | {str(copy): answer}, indent=2) + "\n")
