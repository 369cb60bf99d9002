"""One SQLite table of JSON records, with durable transactions. Each journal is such a table."""

from __future__ import annotations

import json
import os
import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Generic, TypeVar

from handoff.core import codec
from handoff.core.errors import Failure
from handoff.store import wakeups

VERSION = 1
T = TypeVar("T")


def too_new(what: object) -> Failure:
    """Return the error for a file whose format this build does not know."""
    return Failure("format_too_new", f"{what} was written by a newer handoff.", "Upgrade handoff on this machine.")


class Damaged(Failure):
    """The file is no sound database."""

    def __init__(self, path: object) -> None:
        super().__init__("io_error", f"{path} is damaged.", "Restore it from a backup, or move it away.")


def key(name: str) -> str:
    """Return the SQL for a stored key of a record, such as `visit.standby`."""
    return f"json_extract(data, '$.{name}')"


class Table(Generic[T]):
    """Records of one type, each with an id and a session. Threads may share one table."""

    def __init__(self, path: Path | None, kind: type[T]) -> None:
        """Open the table, or make it. With no path, it lives in memory."""
        if path and not path.exists():
            os.close(os.open(path, os.O_CREAT | os.O_RDWR, 0o600))
        self._path = path
        self._kind = kind
        self._guard = threading.RLock()
        # The table's version when each thread last waited.
        self._seen = threading.local()
        self._db = sqlite3.connect(path or ":memory:", timeout=30, isolation_level=None, check_same_thread=False)
        try:
            # A kept rollback journal needs no new blocks, so a tombstone can still be written on a full disk.
            self._db.execute("PRAGMA journal_mode = PERSIST")
            self._db.execute("SELECT count(*) FROM sqlite_master").fetchall()
        except sqlite3.DatabaseError as error:
            if error.sqlite_errorname not in ("SQLITE_CORRUPT", "SQLITE_NOTADB"):
                raise
            self._db.close()
            raise Damaged(path) from None
        self._db.execute("PRAGMA fullfsync = ON")
        version = self._db.execute("PRAGMA user_version").fetchone()[0]
        if version > VERSION:
            raise too_new(path)
        if version == 0:
            with self.transaction():
                self._db.execute("CREATE TABLE IF NOT EXISTS records (id TEXT PRIMARY KEY, session TEXT, data TEXT)")
                self._db.execute("CREATE INDEX IF NOT EXISTS by_session ON records (session)")
                self._db.execute(f"PRAGMA user_version = {VERSION}")

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Make all that is put inside the block durable at once, or none of it, and wake those who wait."""
        with self._guard:
            self._db.execute("BEGIN IMMEDIATE")
            before = self._db.total_changes
            with self._db:
                yield
            if self._path and self._db.total_changes != before:
                wakeups.announce(self._path)

    def select(self, condition: str = "1", *values: Any) -> list[T]:
        """Return the records that meet an SQL condition, oldest first."""
        with self._guard:
            rows = self._db.execute(f"SELECT data FROM records WHERE {condition} ORDER BY rowid", values).fetchall()
        try:
            return [codec.load(self._kind, json.loads(data)) for (data,) in rows]
        except codec.UnknownValue:
            raise too_new(f"A record in {self._path}") from None

    def ids(self, condition: str, *values: Any) -> set[str]:
        """Return the ids of the records that meet an SQL condition, without reading those."""
        with self._guard:
            return {id for (id,) in self._db.execute(f"SELECT id FROM records WHERE {condition}", values)}

    def exists(self, condition: str, *values: Any) -> bool:
        """Return whether a record meets an SQL condition. It is not read, so a newer build may have written it."""
        with self._guard:
            return bool(self._db.execute(f"SELECT 1 FROM records WHERE {condition} LIMIT 1", values).fetchall())

    def wait(self, seconds: float) -> None:
        """Wait until the table may have changed since this thread last waited, or until the time is up."""
        end = time.monotonic() + seconds
        while (left := end - time.monotonic()) > 0:
            with wakeups.listening(self._path, seconds) as sleep:
                with self._guard:
                    version = (self._db.execute("PRAGMA data_version").fetchone()[0], self._db.total_changes)
                if version != getattr(self._seen, "version", None):
                    self._seen.version = version
                    return
                sleep(left)

    def put(self, id: str, session: str, record: T) -> None:
        """Write a record, inside a transaction. Fields that only a newer build knows are kept."""
        row = self._db.execute("SELECT data FROM records WHERE id = ?", (id,)).fetchone()
        data = json.dumps(codec.dump(record, json.loads(row[0]) if row else None))
        if not row or data != row[0]:
            self._db.execute(
                "INSERT INTO records VALUES (?1, ?2, ?3) ON CONFLICT (id) DO UPDATE SET session = ?2, data = ?3",
                (id, session, data),
            )
