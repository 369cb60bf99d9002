"""Reading and copying histories that are JSON-lines files, as those of most agents are.

Each adapter turns its agent's rows into entries. From those, this works out the answer and the log.
"""

from __future__ import annotations

import hashlib
import re
import shutil
import uuid
from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from datetime import UTC, datetime
from enum import Enum, auto
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, TypeVar

from handoff.adapters.base.history import EMPTY_REPLY, Answer, History, LogRecord
from handoff.adapters.base.transfer import Transfer, history_mismatch
from handoff.adapters.support.json_lines import (
    Row,
    drop_unfinished_row,
    rows,
    rows_backwards,
    strings,
    text_of,
    tool_line,
    whole_rows,
)
from handoff.core.conversation import LogEntry, LogKind, failure
from handoff.core.errors import Failure
from handoff.core.model_errors import Cause
from handoff.core.session import Session
from handoff.store import board
from handoff.system import dirs, files, retry

T = TypeVar("T")
Edit = Callable[[int, bytes], bytes]
_BLOCK = 1 << 18
_NEWS_ROWS = 200
_LISTINGS = 5


class EntryKind(Enum):
    """What a row of a history can say."""

    TEXT = auto()
    CALL = auto()
    # The response that held the calls before it came to its proper end.
    STEP_END = auto()
    TURN_END = auto()
    ERROR = auto()
    PROMPT = auto()
    # The program's own word on a usage limit: that it will go on by itself, or does.
    LIMIT_NOTE = auto()


class Entry(NamedTuple):
    """One thing that the history says of the model's answer."""

    kind: EntryKind
    text: str = ""
    time: float = 0.0
    # When a usage limit will have passed.
    resets: float = 0.0
    # An error's cause, where the agent names one.
    cause: Cause | None = None
    # The agent's id for a tool call.
    call: str = ""


_SHOWN = {
    EntryKind.PROMPT: LogKind.PROMPT,
    EntryKind.TEXT: LogKind.ANSWER,
    EntryKind.CALL: LogKind.TOOL,
    EntryKind.ERROR: LogKind.ERROR,
    EntryKind.LIMIT_NOTE: LogKind.NOTE,
}


def readable(find: Callable[[T], Session | None], places: Iterable[T]) -> list[Session]:
    """List the sessions that `find` can read at these places.

    One transcript of a shape that we do not know must not hide every other session.
    """
    found = []
    for place in dict.fromkeys(places):
        with suppress(KeyError, TypeError, AttributeError, OSError, Failure):
            found.append(find(place))
    return list(filter(None, found))


def entries_of(content: Any) -> list[Entry]:
    """Return the entries for a message's words and tool calls.

    Thinking gives none, since thinking alone may still end in an error.
    """
    calls = [part for part in content or [] if isinstance(part, dict) and part.get("type") in ("tool_use", "toolCall")]
    said = text_of(content)
    lines = [tool_line(call.get("name", ""), call.get("input", call.get("arguments"))) for call in calls]
    texts = [Entry(EntryKind.TEXT, said)] if said.strip() else []
    return texts + [
        Entry(EntryKind.CALL, line, call=call.get("id", "")) for call, line in zip(calls, lines, strict=True)
    ]


def _answer(entries: list[Entry]) -> Answer:
    """Return the answer that these entries, oldest first, add up to."""
    waiting: set[EntryKind] = set()
    found = Answer()
    for kind, text, time, resets, cause, _ in entries:
        if kind in (EntryKind.TEXT, EntryKind.CALL):
            found = Answer(True, text if kind is EntryKind.TEXT else found.said, finished=found.finished)
            waiting.add(kind)
        elif kind is EntryKind.PROMPT:
            found = replace(found, error="")
        elif kind is EntryKind.ERROR:
            found = replace(found, error=text, at=time, resets=resets, goes_on=False, cause=cause)
            waiting = set()
        elif kind is EntryKind.LIMIT_NOTE:
            found = replace(found, goes_on=True)
        elif kind is EntryKind.STEP_END:
            found = replace(found, finished=found.finished or EntryKind.CALL in waiting)
        else:
            finished = found.finished or bool(waiting)
            found = replace(found, finished=finished)
            if not finished and not found.error:
                found = replace(found, error=EMPTY_REPLY)
    return found


def timestamp() -> str:
    """Return the present time as the agents write it."""
    return datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def time_of(row: Row) -> float:
    """Return a row's time in seconds since 1970, or 0 if it has none."""
    with suppress(KeyError, TypeError, ValueError):
        return datetime.fromisoformat(row["timestamp"]).timestamp()
    return 0.0


def twin_id(id: str, folder: Path) -> str:
    """Return the id for a fork, the same each time for this folder.

    It keeps the old id's start, which in a version 7 UUID is the time.
    """
    return id[:24] + uuid.uuid5(uuid.NAMESPACE_URL, f"{id}{folder}").hex[:12]


class TranscriptHistory(History):
    """A history in JSON-lines files. A mark is a count of bytes."""

    # Near the start of a row that holds a tool's result, which is most of a history and no part of the log.
    result_mark: ClassVar[bytes]
    # In such a row if the tool may have failed.
    failure_mark: ClassVar[re.Pattern[bytes]]

    @abstractmethod
    def transcript(self, id: str) -> Path | None:
        """Return the file that the session appends to, or None if there is no such session."""

    @abstractmethod
    def history_files(self, id: str) -> dict[str, Path]:
        """Return every file of the session, by its name in an export."""

    @abstractmethod
    def read_row(self, row: Row) -> list[Entry]:
        """Return what a row says of the model's answer."""

    @abstractmethod
    def typed_in(self, row: Row) -> str:
        """Return what the user typed, if the row holds that."""

    @abstractmethod
    def failures_in(self, row: Row) -> dict[str, str]:
        """Return what each tool printed that failed, by its call's id, if the row holds such results."""

    def since_moved(self, id: str, folder: str) -> str:
        """Return where a folder that the history names is now.

        Until its next turn, a session that has just come back names only the workstation's folder.
        """
        moves = (board.read(board.NOTES, self.program.name, id) or {}).get("moves", {})
        return next(
            (new + folder[len(old) :] for old, new in moves.items() if f"{folder}/".startswith(f"{old}/")), folder
        )

    def require_transcript(self, id: str) -> Path:
        """Return the file that the session appends to, or fail if it is missing or empty."""
        path = self.transcript(id)
        if path is None or not path.stat().st_size:
            raise history_mismatch(self.program.label, "it is empty")
        return path

    def size(self, id: str) -> int:
        return sum(path.stat().st_size for path in self.history_files(id).values())

    def segments(self, id: str) -> list[Path]:
        """List the files that the session has appended to, in turn. A mark counts their bytes end to end."""
        return list(filter(None, [self.transcript(id)]))

    def mark(self, id: str) -> int:
        return sum(path.stat().st_size for path in self.segments(id))

    def _since(self, id: str, mark: int) -> Iterator[tuple[Path, int, int]]:
        """Yield each file with rows after the mark, where those start in it, and the mark of the file's own start."""
        before = 0
        for path in self.segments(id):
            size = path.stat().st_size
            if before + size > mark:
                yield path, max(0, mark - before), before
            before += size

    def entries(self, row: Row) -> list[Entry]:
        """Return what a row says of the prompt or the answer, with the row's time."""
        text = self.typed_in(row)
        found = [Entry(EntryKind.PROMPT, text)] if text else self.read_row(row)
        return [entry._replace(time=time_of(row)) for entry in found]

    def answer(self, id: str, mark: int) -> Answer:
        found: list[Entry] = []
        later_first = reversed(list(self._since(id, mark)))
        for row in (row for path, start, _ in later_first for row in rows_backwards(path, start)):
            entries = self.entries(row)
            found += reversed(entries)
            has_text = any(entry.kind is EntryKind.TEXT for entry in entries)
            if len(found) > _NEWS_ROWS or (has_text and _answer(found[::-1]).finished):
                break
        return _answer(found[::-1])

    def log(self, id: str, mark: int) -> Iterator[LogRecord]:
        lines: dict[str, str] = {}
        for path, start, before in self._since(id, mark):
            for row, end in whole_rows(path, start, self.result_mark, self.failure_mark):
                shown = [each for each in self.entries(row) if each.kind in _SHOWN and each.text]
                lines.update((each.call, each.text) for each in shown if each.call)
                entries = [LogEntry(_SHOWN[each.kind], each.text, each.time, call=each.call) for each in shown]
                for call, output in self.failures_in(row).items():
                    entries.append(failure(lines.get(call) or self._line_of(path, call), time_of(row), call, output))
                yield LogRecord(entries, before + end)

    def _line_of(self, path: Path, call: str) -> str:
        """Return the line for a tool call that lies before the mark."""
        earlier = (entry for row in rows_backwards(path, containing=call) for entry in self.entries(row))
        return next((entry.text for entry in earlier if entry.call == call), "a tool")

    def typed(self, id: str, mark: int) -> list[str]:
        found = (self.typed_in(row) for path, start, _ in self._since(id, mark) for row in rows(path, start=start))
        return list(dict.fromkeys(filter(None, found)))

    def texts(self, id: str, containing: str, mark: int = 0) -> Iterator[str]:
        everything = ((path, 0, 0) for path in self.history_files(id).values() if path.suffix == ".jsonl")
        for path, start, _ in self._since(id, mark) if mark else everything:
            for row in rows(path, containing=containing, start=start):
                yield from strings(row)


class TranscriptTransfer(Transfer):
    """Moves a history by copying its files."""

    history: TranscriptHistory

    def export(self, id: str, folder: Path) -> None:
        """Copy the session's files. An agent that has stopped may yet rename a draft, so then they are listed again."""
        retry.despite(FileNotFoundError, lambda _: self._copy_files(id, folder), _LISTINGS, 0.02)

    def _copy_files(self, id: str, folder: Path) -> None:
        for name, path in self.history.history_files(id).items():
            copy = dirs.private((folder / name).parent) / Path(name).name
            shutil.copyfile(path, copy)
            if copy.suffix == ".jsonl":
                drop_unfinished_row(copy)

    def make_latest(self, id: str, cwd: Path) -> None:
        self.history.require_transcript(id).touch()

    def move_out(self, id: str, folder: Path) -> None:
        if not folder.exists():
            draft = folder.with_suffix(".draft")
            shutil.rmtree(draft, ignore_errors=True)
            self.export(id, dirs.private(draft))
            files.flush(draft)
            draft.rename(folder)
        self.erase(id)

    def erase(self, id: str) -> None:
        for path in self.history.history_files(id).values():
            path.unlink(missing_ok=True)
            with suppress(OSError):
                path.parent.rmdir()

    def put(self, source: Path, target: Path, edit: Edit | None = None) -> None:
        """Write one file of an export, and read it back."""
        expected = hashlib.sha256()
        with open(source, "rb") as lines, files.replacing(target) as copy:
            for number, line in enumerate(lines if edit else iter(lambda: lines.read(_BLOCK), b"")):
                line = edit(number, line) if edit else line
                expected.update(line)
                copy.write(line)
        with open(target, "rb") as written:
            if hashlib.file_digest(written, "sha256").digest() != expected.digest():
                raise history_mismatch(self.program.label, f"{target} differs")
