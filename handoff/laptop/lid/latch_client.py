"""The service's end of a latch."""

from __future__ import annotations

import json
import select
import subprocess
from contextlib import suppress

from handoff.core import codec
from handoff.core.errors import Failure, Notice
from handoff.laptop.lid.latch import News
from handoff.system import build
from handoff.system.lids.base import not_held


class LatchClient:
    """Starts a latch, and dismisses it at the end of the `with` block."""

    def __init__(self) -> None:
        # In a session of its own, so that Ctrl-Z on `lid watch` does not stop it with the lock held.
        self._process = subprocess.Popen(
            build.role_command("latch"),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,
            cwd="/",
            start_new_session=True,
        )
        # When the lid closed.
        self.closed = 0.0

    def __enter__(self) -> LatchClient:
        return self

    def __exit__(self, *_: object) -> None:
        assert self._process.stdin
        self._process.stdin.close()
        try:
            self._process.wait(1)
        except subprocess.TimeoutExpired:
            self._process.kill()
        self._process.__exit__(None, None, None)

    def has_opened(self) -> bool:
        """Return whether the lid is open again. A latch that has ended leaves the move to run to its own end."""
        with suppress(Failure):
            return self.hear(0) is News.OPENED
        return False

    def hear(self, seconds: float) -> News | None:
        """Return what the latch says within this time, if anything. Raise if it is refused the lid, or has ended."""
        output = self._process.stdout
        assert output
        if not select.select([output], [], [], seconds)[0]:
            return None
        line = output.readline()
        if not line:
            raise Failure.of(not_held("The process that holds the lid has ended.", "It is started again."))
        said = json.loads(line)
        if said["news"] == News.REFUSED:
            raise Failure.of(codec.load(Notice, said["problem"]))
        self.closed = said.get("time", self.closed)
        return News(said["news"])
