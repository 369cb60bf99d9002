"""What the worker is doing, in a file of its own: it changes often, and nothing depends on it."""

from __future__ import annotations

import json
import time
from collections.abc import Callable
from contextlib import suppress

from handoff.core import codec
from handoff.core.errors import Notice
from handoff.core.records import Progress
from handoff.system import dirs, files


def read(id: str, name: str = "progress") -> Progress:
    with suppress(OSError, ValueError):
        return codec.load(Progress, json.loads((dirs.state() / "handoffs" / id / f"{name}.json").read_bytes()))
    return Progress()


class Reporter:
    def __init__(self, id: str, name: str = "progress") -> None:
        self._path = dirs.handoff(id) / f"{name}.json"
        # Called with each count of bytes, sent and in all.
        self.watch: Callable[[int, int], None] = lambda *_: None
        self._progress, self._written = Progress(level=read(id, name).level, behind=True), 0.0
        # When the other side last took a byte or answered, for the worker's patience with a lost link.
        self.advanced = time.monotonic()

    def step(self, text: str) -> None:
        if text != self._progress.step:
            if text:
                log(text)
            self._progress.step = text
            self._write()

    def trouble(self, notice: Notice | None) -> None:
        if notice != self._progress.trouble:
            log(notice.message if notice else "the link is back")
            self._progress.trouble = notice
            self._write()

    def advise(self, notice: Notice | None) -> None:
        if notice != self._progress.advice:
            self._progress.advice = notice
            self._write()

    def level(self, is_level: bool) -> None:
        """Of a standby."""
        self._progress.level, self._progress.behind = time.time() if is_level else self._progress.level, not is_level
        self._write()

    def bytes(self, sent: int, total: int) -> None:
        if sent > self._progress.sent:
            self.advanced = time.monotonic()
        self._progress.sent, self._progress.total = sent, total
        self.watch(sent, total)
        if sent == total or time.monotonic() - self._written > 0.1:
            self._write()

    def _write(self) -> None:
        self._written = time.monotonic()
        draft = self._path.with_suffix(".draft")
        with suppress(OSError):
            with open(draft, "w", opener=files.private_opener) as file:
                json.dump({"version": 1, **codec.dump(self._progress)}, file)
            draft.replace(self._path)


def log(text: str) -> None:
    """The worker's output is its log."""
    with suppress(OSError):
        print(f"{time.time():.3f} {text!a}", flush=True)
