"""Moving a Pi session. Only the name of a project's folder is Pi's own: support/pi/transfer.py does the rest."""

from __future__ import annotations

import re
from pathlib import Path

from handoff.adapters.support.pi.transfer import PiFamilyTransfer


class PiTransfer(PiFamilyTransfer):
    """Exports and imports a Pi session's file."""

    def project_key(self, cwd: Path) -> str:
        key = re.sub(r"[/\\:]", "-", str(cwd).lstrip("/"))
        return f"--{key[-200:]}--"
