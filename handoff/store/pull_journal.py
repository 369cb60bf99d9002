"""The workstation's journal of pulls: which of its own sessions a laptop is taking, or has taken."""

from __future__ import annotations

import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from handoff.core import states
from handoff.core.errors import Failure
from handoff.core.phases import PullAct, PullStage
from handoff.core.pull import PullRecord
from handoff.core.session import Session
from handoff.store.database import Table
from handoff.system import dirs


class PullJournal:
    """The pulls of this machine's sessions. Every change is one transaction, and follows core/states.py."""

    def __init__(self, path: Path | None) -> None:
        """Open the journal at this path. With none, it lives in memory."""
        self._table = Table(path, PullRecord)

    @classmethod
    def open(cls) -> PullJournal:
        """Open this user's journal."""
        return cls(_path())

    @classmethod
    def knows(cls, id: str) -> bool:
        """Return whether a session of this machine was pulled under this id. No journal is made to find that out."""
        return _path().exists() and bool(cls.open().get(id).session)

    def get(self, id: str) -> PullRecord:
        """Return the record with this id, which is ABSENT if there is none."""
        return next(iter(self._table.select("id = ?", id)), PullRecord(id))

    def fence(self, id: str, session: Session, laptop: str) -> PullRecord:
        """Record that a laptop is taking the session, unless another pull has it."""
        with self._edit(id) as record:
            for other in self._table.select("session = ? AND id != ?", f"{session.agent}/{session.id}", id):
                if other.stage is not PullStage.KEPT:
                    message = f"{other.laptop} has pulled that session, or is pulling it, as {other.id}."
                    raise Failure("session_away", message, f"`handoff status {other.id}` there says where it is.")
            states.move_pull(record, PullAct.FENCE)
            record.agent = session.agent
            record.session = session.id
            record.environment = session.environment
            record.laptop = laptop
            record.since = record.since or time.time()
        return record

    def move(self, id: str, act: PullAct) -> PullRecord:
        """Apply an act, or raise `IllegalMove`."""
        with self._edit(id) as record:
            states.move_pull(record, act)
        return record

    def record_stopped_turn(self, id: str, mark: int | None, tool_interrupted: bool, question: str) -> None:
        """Record what the fence has interrupted."""
        with self._edit(id) as record:
            record.turn_mark = mark
            record.tool_interrupted = tool_interrupted
            record.question = question

    @contextmanager
    def _edit(self, id: str) -> Iterator[PullRecord]:
        with self._table.transaction():
            record = self.get(id)
            yield record
            self._table.put(id, f"{record.agent}/{record.session}", record)


def _path() -> Path:
    return dirs.state() / "pulls.db"
