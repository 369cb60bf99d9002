"""Finding Pi's sessions."""

from __future__ import annotations

from pathlib import Path

from handoff.adapters import presence
from handoff.adapters.base import Sessions
from handoff.adapters.pi.history import PiHistory
from handoff.adapters.pi.program import PiProgram
from handoff.adapters.support.rows import rows, rows_backwards, text_of
from handoff.adapters.support.transcripts import readable
from handoff.core.session import Session


class PiSessions(Sessions):
    program: PiProgram
    history: PiHistory

    def recent(self, limit: int) -> list[Session]:
        live = [self.history.transcript(record["session"]) for record in presence.open_records(self.program.name)]
        return readable(self._session, filter(None, [*self.history.session_files("*.jsonl")[:limit], *live]))

    def find(self, id: str) -> Session | None:
        path = self.history.transcript(id)
        return self._session(path) if path else None

    def _session(self, path: Path) -> Session | None:
        opening = list(rows(path, limit=20))
        if not opening or opening[0].get("type") != "session":
            return None
        recent = rows_backwards(path, max(0, path.stat().st_size - (1 << 20)), '"session_info"')
        names = [row.get("name") for row in [*recent, *opening] if row.get("type") == "session_info"]
        asked = [
            text_of(row["message"].get("content")) for row in opening if row.get("message", {}).get("role") == "user"
        ]
        id, title = opening[0]["id"], next(filter(None, names + asked), "")
        return Session(
            self.program.name, id, title, opening[0]["cwd"], path.stat().st_mtime, self.state(id), self._variables()
        )

    def _variables(self) -> dict[str, str]:
        return {name: value for name, value in self.program.environment.items() if name.startswith("PI_CODING_AGENT_")}

    def resume_command(self, id: str) -> list[str]:
        return ["pi", "--session", id]
