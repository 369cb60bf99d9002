"""What the agents that keep history in JSON-lines files have in common."""

from __future__ import annotations

import hashlib
import json
import os
import shutil
import uuid
from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from enum import Enum, auto
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from handoff.adapters.base import EMPTY_REPLY, Agent, News, history_mismatch
from handoff.core import operations
from handoff.core.session import Session
from handoff.store import board
from handoff.system import dirs, files

T = TypeVar("T")
Row = dict[str, Any]
Edit = Callable[[int, bytes], bytes]
_BLOCK = 1 << 18
_NEWS_ROWS = 200


class Kind(Enum):
    TEXT = auto()
    CALL = auto()
    # The response that held the calls before it came to its proper end.
    STEP_END = auto()
    TURN_END = auto()
    ERROR = auto()


class Entry(NamedTuple):
    """One thing that the history says of the model's answer."""

    kind: Kind
    text: str = ""


def _parse(line: bytes) -> Row:
    try:
        return dict(json.loads(line))
    except (ValueError, TypeError):
        return {}


def rows(path: Path, limit: int | None = None, containing: str = "", start: int = 0) -> Iterator[Row]:
    """Lines end at a newline alone: text in them may hold U+2028."""
    needle = containing.encode()
    with open(path, "rb") as file:
        file.seek(start)
        for number, line in enumerate(file):
            if number == limit:
                return
            if needle in line:
                yield _parse(line)


def rows_backwards(path: Path, down_to: int = 0, containing: str = "") -> Iterator[Row]:
    needle = containing.encode()
    with open(path, "rb") as file:
        position, later = file.seek(0, os.SEEK_END), list[bytes]()
        while position > down_to:
            size = min(_BLOCK, position - down_to)
            position = file.seek(position - size)
            *lines, last = file.read(size).split(b"\n")
            later.insert(0, last)
            if lines:
                whole, later = [*lines[1:], b"".join(later)], lines[:1]
                yield from (_parse(line) for line in reversed(whole) if line and needle in line)
        if needle in (line := b"".join(later)) and line:
            yield _parse(line)


def text_of(content: Any) -> str:
    """The words of a message, whether its content is a string or a list of parts."""
    if isinstance(content, str):
        return content
    return " ".join(
        part["text"] for part in content or [] if isinstance(part, dict) and isinstance(part.get("text"), str)
    )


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
    return [Entry(Kind.TEXT, said)] * bool(said.strip()) + [Entry(Kind.CALL)] * bool(calls)


def _news(entries: list[Entry]) -> News:
    waiting: set[Kind] = set()
    answered, finished, said, error = False, False, "", ""
    for kind, text in entries:
        if kind in (Kind.TEXT, Kind.CALL):
            answered, said, error = True, text or said, ""
            waiting.add(kind)
        elif kind is Kind.ERROR:
            error, waiting = text, set()
        elif kind is Kind.STEP_END:
            finished |= Kind.CALL in waiting
        else:
            finished |= bool(waiting)
            error = error or ("" if finished else EMPTY_REPLY)
    return News(answered, said, error, finished)


def twin_id(id: str, folder: Path) -> str:
    """A new id that keeps the old one's start, which in a version 7 UUID is the time."""
    return id[:24] + uuid.uuid5(uuid.NAMESPACE_URL, f"{id}{folder}").hex[:12]


class TranscriptAgent(Agent):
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

    def export(self, id: str, folder: Path) -> None:
        for name, path in self.history_files(id).items():
            copy = dirs.private((folder / name).parent) / Path(name).name
            shutil.copyfile(path, copy)
            if copy.suffix == ".jsonl":
                _drop_unfinished_row(copy)

    def shelve(self, id: str, folder: Path) -> None:
        if not folder.exists():
            draft = folder.with_suffix(".draft")
            shutil.rmtree(draft, ignore_errors=True)
            self.export(id, dirs.private(draft))
            files.flush(draft)
            draft.rename(folder)
        self.erase(id)

    def erase(self, id: str) -> None:
        for path in self.history_files(id).values():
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
                raise history_mismatch(self.label, f"{target} differs")

    def make_latest(self, id: str, cwd: Path) -> None:
        self.require_transcript(id).touch()

    def since_moved(self, id: str, folder: str) -> str:
        """Until its next turn, a session that has just come back names only the workstation's folder."""
        moves = (board.read(board.NOTES, self.name, id) or {}).get("moves", {})
        return next(
            (new + folder[len(old) :] for old, new in moves.items() if f"{folder}/".startswith(f"{old}/")), folder
        )

    def require_transcript(self, id: str) -> Path:
        path = self.transcript(id)
        if path is None or not path.stat().st_size:
            raise history_mismatch(self.label, "it is empty")
        return path

    def weight(self, id: str) -> int:
        return sum(path.stat().st_size for path in self.history_files(id).values())

    def mark(self, id: str) -> int:
        path = self.transcript(id)
        return path.stat().st_size if path else 0

    def news(self, id: str, mark: int) -> News:
        path = self.transcript(id)
        found: list[Entry] = []
        for row in rows_backwards(path, mark) if path else []:
            found += reversed(entries := self.read_row(row))
            has_text = any(entry.kind is Kind.TEXT for entry in entries)
            if len(found) > _NEWS_ROWS or (has_text and _news(found[::-1]).finished):
                break
        return _news(found[::-1])

    def typed(self, id: str, mark: int) -> list[str]:
        path = self.transcript(id)
        return list(dict.fromkeys(filter(None, map(self.typed_in, rows(path, start=mark))))) if path else []

    def texts(self, id: str, containing: str, mark: int = 0) -> Iterator[str]:
        for path in [self.transcript(id)] if mark else self.history_files(id).values():
            if path and path.suffix == ".jsonl":
                for row in rows(path, containing=containing, start=mark):
                    yield from operations.strings(row)


def _drop_unfinished_row(path: Path) -> None:
    """A row that was being appended as we copied: the next one would be glued to it."""
    with open(path, "r+b") as file:
        end = position = file.seek(0, os.SEEK_END)
        tail = b""
        while position and b"\n" not in tail[:_BLOCK]:
            size = min(_BLOCK, position)
            position = file.seek(position - size)
            tail = file.read(size) + tail
        last = tail.rpartition(b"\n")[2]
        if last and not _parse(last):
            file.truncate(end - len(last))


def append_rows(path: Path, *added: Row) -> None:
    """Compact, as the agents write them: they search for text before they parse."""
    with open(path, "ab") as file:
        file.writelines(json.dumps(row, separators=(",", ":")).encode() + b"\n" for row in added)
