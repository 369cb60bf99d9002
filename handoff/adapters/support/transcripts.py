"""What the agents that keep history in JSON-lines files have in common."""

from __future__ import annotations

import hashlib
import shutil
import uuid
from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from enum import Enum, auto
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from handoff.adapters.base import EMPTY_REPLY, Answer, History, Transfer, history_mismatch
from handoff.adapters.support.rows import Row, drop_unfinished_row, rows, rows_backwards, text_of
from handoff.core import operations
from handoff.core.session import Session
from handoff.store import board
from handoff.system import dirs, files

T = TypeVar("T")
Edit = Callable[[int, bytes], bytes]
_BLOCK = 1 << 18
_NEWS_ROWS = 200


class EntryKind(Enum):
    TEXT = auto()
    CALL = auto()
    # The response that held the calls before it came to its proper end.
    STEP_END = auto()
    TURN_END = auto()
    ERROR = auto()


class Entry(NamedTuple):
    """One thing that the history says of the model's answer."""

    kind: EntryKind
    text: str = ""


def readable(find: Callable[[T], Session | None], places: Iterable[T]) -> list[Session]:
    """One transcript of a shape that we do not know must not hide every other session."""
    found = []
    for place in dict.fromkeys(places):
        with suppress(KeyError, TypeError, AttributeError, OSError):
            found.append(find(place))
    return list(filter(None, found))


def entries_of(content: Any) -> list[Entry]:
    """Words and tool calls. Thinking alone may still end in an error."""
    calls = [part for part in content or [] if isinstance(part, dict) and part.get("type") in ("tool_use", "toolCall")]
    said = text_of(content)
    return [Entry(EntryKind.TEXT, said)] * bool(said.strip()) + [Entry(EntryKind.CALL)] * bool(calls)


def _answer(entries: list[Entry]) -> Answer:
    waiting: set[EntryKind] = set()
    answered, finished, said, error = False, False, "", ""
    for kind, text in entries:
        if kind in (EntryKind.TEXT, EntryKind.CALL):
            answered, said, error = True, text or said, ""
            waiting.add(kind)
        elif kind is EntryKind.ERROR:
            error, waiting = text, set()
        elif kind is EntryKind.STEP_END:
            finished |= EntryKind.CALL in waiting
        else:
            finished |= bool(waiting)
            error = error or ("" if finished else EMPTY_REPLY)
    return Answer(answered, said, error, finished)


def twin_id(id: str, folder: Path) -> str:
    """A new id that keeps the old one's start, which in a version 7 UUID is the time."""
    return id[:24] + uuid.uuid5(uuid.NAMESPACE_URL, f"{id}{folder}").hex[:12]


class TranscriptHistory(History):
    @abstractmethod
    def transcript(self, id: str) -> Path | None:
        """The file that the session appends to."""

    @abstractmethod
    def history_files(self, id: str) -> dict[str, Path]:
        """Every file of the session, by its name in an export."""

    @abstractmethod
    def read_row(self, row: Row) -> list[Entry]: ...

    @abstractmethod
    def typed_in(self, row: Row) -> str:
        """What the user typed, if the row holds that."""

    def since_moved(self, id: str, folder: str) -> str:
        """Until its next turn, a session that has just come back names only the workstation's folder."""
        moves = (board.read(board.NOTES, self.program.name, id) or {}).get("moves", {})
        return next(
            (new + folder[len(old) :] for old, new in moves.items() if f"{folder}/".startswith(f"{old}/")), folder
        )

    def require_transcript(self, id: str) -> Path:
        path = self.transcript(id)
        if path is None or not path.stat().st_size:
            raise history_mismatch(self.program.label, "it is empty")
        return path

    def size(self, id: str) -> int:
        return sum(path.stat().st_size for path in self.history_files(id).values())

    def mark(self, id: str) -> int:
        path = self.transcript(id)
        return path.stat().st_size if path else 0

    def answer(self, id: str, mark: int) -> Answer:
        path = self.transcript(id)
        found: list[Entry] = []
        for row in rows_backwards(path, mark) if path else []:
            found += reversed(entries := self.read_row(row))
            has_text = any(entry.kind is EntryKind.TEXT for entry in entries)
            if len(found) > _NEWS_ROWS or (has_text and _answer(found[::-1]).finished):
                break
        return _answer(found[::-1])

    def typed(self, id: str, mark: int) -> list[str]:
        path = self.transcript(id)
        return list(dict.fromkeys(filter(None, map(self.typed_in, rows(path, start=mark))))) if path else []

    def texts(self, id: str, containing: str, mark: int = 0) -> Iterator[str]:
        for path in [self.transcript(id)] if mark else self.history_files(id).values():
            if path and path.suffix == ".jsonl":
                for row in rows(path, containing=containing, start=mark):
                    yield from operations.strings(row)


class TranscriptTransfer(Transfer):
    history: TranscriptHistory

    def export(self, id: str, folder: Path) -> None:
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
