"""What a worker is doing, for the commands that watch it. It changes often, so it has a file of its own."""

from __future__ import annotations

import json
import logging
import time
from contextlib import suppress

from handoff.core import codec
from handoff.core.errors import Notice
from handoff.core.records import Progress
from handoff.system import dirs, files

_log = logging.getLogger(__name__)


def read(id: str, name: str = "progress") -> Progress:
    """Return a handoff's last progress. `name` is "older" for that of the commits which follow the verdict."""
    with suppress(OSError, ValueError):
        return codec.load(Progress, json.loads((dirs.state() / "handoffs" / id / f"{name}.json").read_bytes()))
    return Progress()


class Reporter:
    """Writes one handoff's progress. Nothing depends on it, so a failed write is passed over."""

    def __init__(self, id: str, name: str = "progress") -> None:
        self._path = dirs.handoff(id) / f"{name}.json"
        self._progress = Progress(synced_at=read(id, name).synced_at, behind=True)
        self._written = 0.0
        # When the other side last took a byte. The worker's patience with a lost link counts from then.
        self.advanced = time.monotonic()

    def step(self, text: str) -> None:
        """Show what the worker is doing now."""
        if text != self._progress.step:
            if text:
                _log.info(text)
            self._progress.step = text
            self._write()

    def trouble(self, notice: Notice | None) -> None:
        """Show why the link is down, or with None that it is up."""
        if notice != self._progress.trouble:
            _log.warning(notice.message if notice else "the link is back")
            self._progress.trouble = notice
            self._write()

    def advise(self, notice: Notice | None) -> None:
        """Show how the user could shorten the wait."""
        if notice != self._progress.advice:
            self._progress.advice = notice
            self._write()

    def up_to_date(self) -> None:
        """Show that a standby has all that the laptop has."""
        self._progress.synced_at = time.time()
        self._progress.behind = False
        self._write()

    def behind(self) -> None:
        """Show that the session has gone on since its standby was brought up to date."""
        self._progress.behind = True
        self._write()

    def bytes(self, sent: int, total: int) -> None:
        """Show how much of a transfer has crossed."""
        if sent > self._progress.sent:
            self.advanced = time.monotonic()
        self._progress.sent = sent
        self._progress.total = total
        if sent == total or time.monotonic() - self._written > 0.1:
            self._write()

    def _write(self) -> None:
        self._written = time.monotonic()
        draft = self._path.with_suffix(".draft")
        with suppress(OSError):
            with open(draft, "w", opener=files.private_opener) as file:
                json.dump({"version": 1, **codec.dump(self._progress)}, file)
            draft.replace(self._path)
