"""Finding opencode's sessions, in whichever database a running process has them."""

from __future__ import annotations

from pathlib import Path

from handoff.adapters.base import presence
from handoff.adapters.base.sessions import Sessions
from handoff.adapters.support.opencode.history import SharedHistory
from handoff.adapters.support.opencode.program import SharedProgram
from handoff.core.session import Activity, Session, SessionState
from handoff.store import board


class SharedSessions(Sessions):
    """What both opencodes have in common in finding and prompting sessions."""

    program: SharedProgram
    history: SharedHistory

    def recent(self, limit: int) -> list[Session]:
        live = [session for id in self._held() if (session := self.find(id))]
        newest = self._sessions("time_archived IS NULL ORDER BY time_updated DESC LIMIT ?", limit)
        return list({session.id: session for session in [*newest, *live]}.values())

    def find(self, id: str) -> Session | None:
        history = self.history.at(self._held().get(id) or self.program.database)
        sessions = type(self)(history.program, history)
        for (parent,) in list(history.rows(f"SELECT parent_id FROM {self.history.session_table} WHERE id = ?", id)):
            return sessions.find(parent) if parent else sessions._sessions("id = ?", id)[0]
        return None

    def _sessions(self, condition: str, *values: object) -> list[Session]:
        """List the top-level sessions that meet an SQL condition."""
        query = (
            f"SELECT id, title, directory, time_updated FROM {self.history.session_table} WHERE parent_id IS NULL AND "
        )
        held = self._held()
        return [
            Session(
                self.program.name,
                id,
                title or "",
                cwd,
                updated / 1000,
                self.state(id) if id in held else SessionState(Activity.EXITED),
                {"OPENCODE_DB": str(self.program.database)},
            )
            for id, title, cwd, updated in list(self.history.rows(query + condition, *values))
        ]

    def _held(self) -> dict[str, str]:
        """Return the database of each session that a running process has, by the session's id."""
        return {
            id: record.get("database") or "opencode.db"
            for record in presence.open_records(self.program.name)
            for id in filter(None, (record["session"], record.get("parent")))
        }

    def prompt(self, id: str, text: str) -> bool:
        board.signal(self.program.name, id, "prompt", text=text)
        return True

    def must_fork(self, id: str, folder: Path) -> bool:
        """Return False, since a running process reads the history afresh for every request."""
        return False

    def switch_advice(self, id: str) -> str:
        return "type `/sessions` and choose the newest of its title"

    def resume_command(self, id: str) -> list[str]:
        own = (
            []
            if self.program.database == self.program.data / "opencode.db"
            else ["env", f"OPENCODE_DB={self.program.database}"]
        )
        return [*own, self.program.command(), "--session", id]
