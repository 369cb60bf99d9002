"""Finding sessions that are kept in Pi's format."""

from __future__ import annotations

from abc import abstractmethod
from pathlib import Path

from handoff.adapters.base import presence
from handoff.adapters.base.sessions import Sessions
from handoff.adapters.support.json_lines import Row, rows, text_of
from handoff.adapters.support.pi.history import PiFamilyHistory
from handoff.adapters.support.transcripts import readable
from handoff.core.session import Session
from handoff.store import board

_VARIABLES = ("PI_CODING_AGENT_DIR", "PI_CODING_AGENT_SESSION_DIR")


class PiFamilySessions(Sessions):
    """What Pi and OMP have in common in finding and prompting sessions."""

    history: PiFamilyHistory
    # Further variables that say where its files are.
    variables: tuple[str, ...] = ()
    # The type of the first row in its files.
    first_row = "session"

    @abstractmethod
    def given_title(self, path: Path, opening: list[Row]) -> str:
        """Return the title that the user or the agent has given the session, if any. `opening` are its first rows."""

    def recent(self, limit: int) -> list[Session]:
        records = presence.open_records(self.program.name)
        live = [self.history.transcript(record["session"]) for record in records if not record.get("parent")]
        return readable(self._session, filter(None, [*self.history.session_files("*.jsonl")[:limit], *live]))

    def find(self, id: str) -> Session | None:
        path = self.history.transcript(id)
        return self._session(path) if path else None

    def prompt(self, id: str, text: str) -> bool:
        board.signal(self.program.name, id, "prompt", text=text)
        return True

    def _session(self, path: Path) -> Session | None:
        """Return the session in this file, or None if the file is not one of this agent's."""
        opening = list(rows(path, limit=20))
        header = next((row for row in opening[:2] if row.get("type") == "session"), None)
        if not header:
            return None
        # Pi and OMP obey the same variables, and so may have one folder.
        if any(map(self.program.environment.get, _VARIABLES)) and opening[0].get("type") != self.first_row:
            return None
        messages = [row.get("message", {}) for row in opening]
        asked = [text_of(message.get("content")) for message in messages if message.get("role") == "user"]
        id = header["id"]
        title = self.given_title(path, opening) or next((text for text in asked if text), "")
        variables = {
            name: value for name, value in self.program.environment.items() if name in (*_VARIABLES, *self.variables)
        }
        return Session(self.program.name, id, title, header["cwd"], path.stat().st_mtime, self.state(id), variables)
