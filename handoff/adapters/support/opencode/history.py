"""Reading the history of either opencode from its SQLite database."""

from __future__ import annotations

import hashlib
import json
import re
import sqlite3
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Self

from handoff.adapters.base import bundles, presence
from handoff.adapters.base.history import EMPTY_REPLY, Answer, History
from handoff.adapters.support import sqlite
from handoff.adapters.support.json_lines import strings
from handoff.adapters.support.opencode.program import SharedProgram

# The title of the throwaway session that warms a server up.
REHEARSAL_TITLE = "handoff warm-up"
_ID = re.compile(rb"\b((?:ses|msg|prt)_[0-9A-Za-z]{20})([0-9A-Za-z]{6})\b")
# After this many tries, an error that opencode is retrying is reported.
_FAILED_TRIES = 3
# One that it waits longer than this to retry is reported at once.
_LONG_WAIT_SECONDS = 15


class Revision(NamedTuple):
    """A summary of a session's rows. While it stays the same, so does an export."""

    digests: dict[str, str]
    rows: list[Any]


def renamed(text: bytes, suffix: bytes) -> bytes:
    """Return the text with each id swapped for its twin under `suffix`. Doing it twice gives the text back."""
    alphabet = b"0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"

    def twin(id: re.Match[bytes]) -> bytes:
        return id[1] + bytes(
            alphabet[(key - alphabet.index(letter)) % 62] for key, letter in zip(suffix, id[2], strict=True)
        )

    return _ID.sub(twin, text) if suffix else text


class SharedHistory(History):
    """What the histories of both opencodes have in common. Each names its own tables."""

    program: SharedProgram
    _keeper: sqlite3.Connection | None = None

    session_table: ClassVar[str]

    message_table: ClassVar[str]

    # The table with the history's text.
    history_table: ClassVar[str]
    # The folder, in the data folder, that holds long output in full.
    output_folder: ClassVar[str]

    # The condition for a row of the history table of the session ?1 to be newer than the mark ?2.
    after_mark: ClassVar[str]

    def rows(self, query: str, *values: object) -> Iterator[Any]:
        """Yield the rows of a query. There are none if the database lacks this major version's tables."""
        if not self.program.database.exists():
            return
        # The first to open a database locks it for a moment, and opencode gives up if it starts just then. While one
        # connection stays open, no reader is the first.
        if self._keeper is None:
            self._keeper = sqlite.read_only(self.program.database)
            self._keeper.execute("SELECT count(*) FROM sqlite_master").fetchall()
        with closing(sqlite.read_only(self.program.database)) as db:
            if db.execute("SELECT 1 FROM sqlite_master WHERE name = ?", (self.session_table,)).fetchone():
                yield from db.execute(query, values)

    def write(self, statement: str, rows: Iterable[Sequence[object]]) -> None:
        """Run a statement once for each row, in one transaction."""
        with closing(sqlite3.connect(self.program.database, timeout=30)) as db, db:
            db.executemany(statement, rows)

    def family(self, id: str) -> list[str]:
        query = f"""WITH RECURSIVE family(id) AS (SELECT ? UNION SELECT child.id FROM {self.session_table} child
                    JOIN family ON child.parent_id = family.id) SELECT id FROM family"""
        return [member for (member,) in self.rows(query, id)] or [id]

    def texts(self, id: str, containing: str, mark: int = 0) -> Iterator[str]:
        for member in [id] if mark else self.family(id):
            query = f"""SELECT data FROM {self.history_table}
                        WHERE session_id = ?1 AND {self.after_mark} AND instr(data, ?3) ORDER BY rowid"""
            for (data,) in self.rows(query, member, mark, containing):
                yield from strings(json.loads(data))

    def with_errors(self, id: str, answer: Answer, turn_over: bool) -> Answer:
        """Return the answer with any error that only the bridge has seen.

        Some failures are only events, and a retried one would take over a minute to become an error.
        """
        for record in filter(presence.alive, presence.records(self.program.name, [id])):
            retrying = record.get("retry") if record.get("attempts", 0) >= _FAILED_TRIES else ""
            # It waits by itself for as long as the provider says.
            resets = record.get("retry_at", 0) if record.get("retry") else 0
            if record.get("error") or retrying or resets > record["since"] + _LONG_WAIT_SECONDS:
                error = record.get("error") or ""
                retrying = record.get("retry") or ""
                return replace(answer, error=error, retrying=retrying, at=record["since"], resets=resets)
        return replace(answer, error=EMPTY_REPLY) if turn_over and not answer.answered else answer

    @abstractmethod
    def comparable(self, id: str) -> Iterator[Any]:
        """Yield what must be equal after an import, record by record.

        That is not everything, since the program may drop fields that it no longer knows.
        """

    def size(self, id: str) -> int:
        query = f"SELECT total(length(CAST(data AS BLOB))) FROM {self.history_table} WHERE session_id = ?"
        return int(sum(size for member in self.family(id) for (size,) in self.rows(query, member)))

    def digest(self, id: str, suffix: bytes = b"") -> str:
        """Return a hash of what must be equal after an import. `suffix` undoes the renaming of a fork's ids."""
        digest = hashlib.sha256()
        for record in self.comparable(id):
            digest.update(renamed(json.dumps(record, sort_keys=True).encode(), suffix))
        return digest.hexdigest()

    def outputs(self, id: str) -> Path:
        return self.program.data / self.output_folder

    def revision(self, family: list[str]) -> Revision:
        """Return the present revision of a session and its subagents."""
        queries = [f"SELECT * FROM {self.session_table} WHERE id = ?"] + [
            f"SELECT count(*), total(time_updated), total(length(data)) FROM {table} WHERE session_id = ?"
            for table in dict.fromkeys((self.message_table, self.history_table))
        ]
        rows = [row for member in family for query in queries for row in self.rows(query, member)]
        return Revision({member: self.digest(member) for member in family}, rows)

    def other_sessions(self, id: str) -> list[str]:
        query = f"SELECT id FROM {self.session_table} WHERE parent_id IS NULL AND id != ? AND title IS NOT ?"
        return [other for (other,) in self.rows(query, id, REHEARSAL_TITLE) if self.mark(other)]

    @abstractmethod
    def is_compacting(self, id: str) -> bool:
        """Return whether a compaction of the session is under way."""

    def at(self, database: object) -> Self:
        """Return the history in another database."""
        own = {"OPENCODE_DB": str(database), bundles.VARIABLE: self.program.hosts_copy or ""}
        return type(self)(type(self.program)(self.program.home_of(None) | own))
