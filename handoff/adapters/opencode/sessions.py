"""What the sessions of opencode 1.x are doing."""

from __future__ import annotations

import time
from functools import cached_property

from handoff.adapters.base import presence
from handoff.adapters.support.opencode.sessions import SharedSessions
from handoff.core.session import Activity, SessionState
from handoff.store import board
from handoff.system import processes


class OpenCodeSessions(SharedSessions):
    """The sessions of opencode 1.x, including those that are open but have had no prompt yet."""

    @cached_property
    def _opened(self) -> dict[str, int]:
        """Return the pid for each session that is named on a command line.

        Until its first prompt, nothing tells the bridge that one is open.
        """
        opened: dict[str, int] = {}
        busy = {record["pid"] for record in presence.open_records(self.program.name)}
        for pid in {int(name) for name in board.names(board.PROCESSES, self.program.name)} - busy:
            if presence.bridge_of(self.program.name, pid) and (process := processes.find(pid)):
                opened |= {word.rpartition("=")[2]: pid for word in process.argv if "ses_" in word}
        return opened

    def _held(self) -> dict[str, str]:
        return dict.fromkeys(self._opened, str(self.program.database)) | super()._held()

    def state(self, id: str) -> SessionState:
        state = super().state(id)
        return SessionState(Activity.IDLE, pid=self._opened[id]) if not state.live and id in self._opened else state

    def stop(self, id: str, interrupt: bool, waited: float, ending: bool = False) -> SessionState | None:
        if state := super().stop(id, interrupt, waited):
            return state
        # The session is idle a moment before its last message is written.
        query = """SELECT json_extract(data, '$.role') = 'assistant' AND json_extract(data, '$.time.completed') IS NULL
                   FROM message WHERE session_id = ? ORDER BY time_created DESC LIMIT 1"""
        unwritten = any(open for member in self.history.family(id) for (open,) in self.history.rows(query, member))
        return SessionState(Activity.ACTIVE) if unwritten and time.time() - self.heard(id) < 3 else None
