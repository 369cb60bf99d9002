"""Reading files of JSON lines from either end, and picking text out of their rows."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterator
from itertools import takewhile
from pathlib import Path
from typing import Any

from handoff.core.text import one_line

Row = dict[str, Any]
_BLOCK = 1 << 18
_SUBJECTS = ("command", "cmd", "file_path", "filePath", "pattern", "path", "url", "query", "description")


def _parse(line: bytes) -> Row:
    try:
        return dict(json.loads(line))
    except (ValueError, TypeError):
        return {}


def rows(path: Path, limit: int | None = None, containing: str = "", start: int = 0) -> Iterator[Row]:
    """Yield the rows that contain the text, from the first `limit` lines after the offset `start`.

    Lines end at a newline alone: text in them may hold U+2028.
    """
    needle = containing.encode()
    with open(path, "rb") as file:
        file.seek(start)
        for number, line in enumerate(file):
            if number == limit:
                return
            if needle in line:
                yield _parse(line)


def whole_rows(path: Path, start: int, without: bytes, unless: re.Pattern[bytes]) -> Iterator[tuple[Row, int]]:
    """Yield each complete row after the offset `start`, with the offset of its end.

    One that has `without` near its start is not parsed, and reads as empty, `unless` it has that pattern too.
    """
    with open(path, "rb") as file:
        end = file.seek(start)
        for line in takewhile(lambda line: line.endswith(b"\n"), file):
            end += len(line)
            yield {} if without in line[:600] and not unless.search(line) else _parse(line), end


def rows_backwards(path: Path, down_to: int = 0, containing: str = "") -> Iterator[Row]:
    """Yield the rows that contain the text, from the file's end back to the offset `down_to`."""
    needle = containing.encode()
    with open(path, "rb") as file:
        position = file.seek(0, os.SEEK_END)
        later = list[bytes]()
        while position > down_to:
            size = min(_BLOCK, position - down_to)
            position = file.seek(position - size)
            *lines, last = file.read(size).split(b"\n")
            later.insert(0, last)
            if lines:
                whole = [*lines[1:], b"".join(later)]
                # The block's first line may have begun in an earlier block.
                later = lines[:1]
                yield from (_parse(line) for line in reversed(whole) if line and needle in line)
        line = b"".join(later)
        if line and needle in line:
            yield _parse(line)


def append_rows(path: Path, *added: Row) -> None:
    """Append rows in the compact form that the agents write, since they search for text before they parse."""
    with open(path, "ab") as file:
        file.writelines(json.dumps(row, separators=(",", ":")).encode() + b"\n" for row in added)


def drop_unfinished_row(path: Path) -> None:
    """Cut off a last row that was being appended as we copied. The next one would be glued to it."""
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


def strings(value: Any) -> Iterator[str]:
    """Yield every string in a JSON value."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from strings(item)


def text_of(content: Any) -> str:
    """Return the words of a message, whether its content is a string or a list of parts."""
    if isinstance(content, str):
        return content
    return " ".join(
        part["text"] for part in content or [] if isinstance(part, dict) and isinstance(part.get("text"), str)
    )


def tool_line(name: str, arguments: Any) -> str:
    """Describe a tool call in one line. Its arguments may be JSON that is still text."""
    if isinstance(arguments, str):
        arguments = _parse(arguments.encode(errors="replace")) or arguments
    if isinstance(arguments, dict):
        arguments = next((arguments[key] for key in _SUBJECTS if arguments.get(key)), arguments)
    subject = arguments if isinstance(arguments, str) else json.dumps(arguments, ensure_ascii=False)
    return one_line(f"{name}: {subject[:400]}" if arguments else name, 300)
