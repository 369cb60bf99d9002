"""Finding OMP's sessions."""

from __future__ import annotations

from pathlib import Path

from handoff.adapters.support.json_lines import Row
from handoff.adapters.support.pi.sessions import PiFamilySessions
from handoff.system import processes
from handoff.system.processes import Process


class OmpSessions(PiFamilySessions):
    """OMP's sessions in one profile."""

    variables = ("OMP_PROFILE", "PI_CONFIG_DIR")
    first_row = "title"

    def given_title(self, path: Path, opening: list[Row]) -> str:
        return str(opening[0].get("title", ""))

    def marked_jobs(self, id: str) -> list[Process]:
        """List every process that names the session. OMP's shell is built in, so a command is a child of OMP itself."""
        return processes.marked(self.program.session_variable, id)

    def resume_command(self, id: str) -> list[str]:
        return ["omp", "--resume", id]
