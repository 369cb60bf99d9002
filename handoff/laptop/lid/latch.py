"""The latch: the small process that holds the lid, for one closing.

The lid's lock has no time limit, and the laptop may be in a bag. So nothing else holds it, and the kernel ends this
process by a timer, whatever hangs here or in the service. It also ends when its input does, which is how the service
lets the laptop sleep. It tells the service what happens in lines of JSON.
"""

from __future__ import annotations

import json
import select
import sys
import time
from contextlib import suppress
from enum import StrEnum, auto

from handoff.core import codec
from handoff.core.errors import Failure
from handoff.core.lid import LATCH_SECONDS
from handoff.store import lid_service
from handoff.system import files
from handoff.system.kill_timer import KillTimer
from handoff.system.lids import registry
from handoff.system.lids.base import Lid

_CHECK_SECONDS = 0.5
_SHUT_CHECK_SECONDS = 0.1


class News(StrEnum):
    """What the latch can say."""

    HELD = auto()
    REFUSED = auto()
    CLOSED = auto()
    OPENED = auto()


def main() -> None:
    """Hold the lid from when it is open until it has closed, and the service is done."""
    with suppress(BrokenPipeError), registry.own() as lid:
        try:
            _hold(lid)
        except Failure as failure:
            _say(News.REFUSED, problem=codec.dump(failure.notice))


def _hold(lid: Lid) -> None:
    # With the lid still shut, a new hold would keep the laptop awake once more.
    while lid.is_shut():
        if _is_dismissed(_CHECK_SECONDS):
            return
    timer = KillTimer()
    timer.set(LATCH_SECONDS)
    lid.hold()
    # The latch before this one may take a moment to end.
    files.claim(lid_service.latch_lock(), seconds=2)
    _say(News.HELD)
    while not lid.wait_until_shut(_CHECK_SECONDS):
        if _is_dismissed(0):
            return
        # The timer runs from when the lid was last seen open.
        timer.set(LATCH_SECONDS)
    _say(News.CLOSED, time=time.time())
    while not _is_dismissed(_SHUT_CHECK_SECONDS):
        if not lid.is_shut():
            _say(News.OPENED)
            return


def _is_dismissed(seconds: float) -> bool:
    """Wait up to this long for the input to end, and return whether it has."""
    return bool(select.select([sys.stdin], [], [], seconds)[0])


def _say(news: News, **fields: object) -> None:
    print(json.dumps({"news": news, **fields}), flush=True)
