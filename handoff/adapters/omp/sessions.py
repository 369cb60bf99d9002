"""Finding OMP's sessions."""

from __future__ import annotations

from pathlib import Path

from handoff.adapters.support.pi.sessions import PiFamilySessions
from handoff.adapters.support.rows import Row
from handoff.system import processes
from handoff.system.processes import Process


class OmpSessions(PiFamilySessions):
    variables = ("OMP_PROFILE", "PI_CONFIG_DIR")
    first_row = "title"

    def given_title(self, path: Path, opening: list[Row]) -> str:
        return str(opening[0].get("title", ""))

    def marked_jobs(self, id: str) -> list[Process]:
        """Its shell is built in, so a command is a child of OMP itself."""
        return processes.marked(self.program.session_variable, id)

    def resume_command(self, id: str) -> list[str]:
        return ["omp", "--resume", id]
