"""Finding Pi's sessions."""

from __future__ import annotations

from pathlib import Path

from handoff.adapters.support.json_lines import Row, rows_backwards
from handoff.adapters.support.pi.sessions import PiFamilySessions


class PiSessions(PiFamilySessions):
    """Pi's sessions in one home folder."""

    def given_title(self, path: Path, opening: list[Row]) -> str:
        recent = rows_backwards(path, max(0, path.stat().st_size - (1 << 20)), '"session_info"')
        names = (row.get("name") for row in [*recent, *opening] if row.get("type") == "session_info")
        return next((name for name in names if name), "")

    def resume_command(self, id: str) -> list[str]:
        return ["pi", "--session", id]

    def switch_advice(self, id: str) -> str:
        return "type `/resume` and choose the newest session of its title"
