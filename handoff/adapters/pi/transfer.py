"""Where Pi keeps a project's sessions."""

from __future__ import annotations

import re
from pathlib import Path

from handoff.adapters.support.pi.transfer import PiFamilyTransfer


class PiTransfer(PiFamilyTransfer):
    def project_key(self, cwd: Path) -> str:
        key = re.sub(r"[/\\:]", "-", str(cwd).lstrip("/"))
        return f"--{key[-200:]}--"
