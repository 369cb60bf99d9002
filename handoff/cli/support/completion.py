"""What the shell is offered for an argument. Only ids and names, and nothing if they cannot be read."""

import time
from collections.abc import Callable
from contextlib import suppress

from handoff.adapters.registry import INFOS
from handoff.core.phases import OVER
from handoff.sessions import discovery
from handoff.store.laptop_journal import LaptopJournal
from handoff.store.workstation_journal import WorkstationJournal
from handoff.store.workstations import enrolled

_DAY_SECONDS = 86400


def _starting(incomplete: str, words: Callable[[], list[str]]) -> list[str]:
    # An error would land in the middle of the user's command line.
    with suppress(Exception):
        return [word for word in words() if word.startswith(incomplete)]
    return []


def _open_ids() -> list[str]:
    own = [handoff.id for handoff in LaptopJournal.open().current(time.time()) if handoff.phase not in OVER]
    return own + [record.id for record in WorkstationJournal.hosted_here()]


def _finished_ids(days: int) -> list[str]:
    recent = LaptopJournal.open().current(time.time() - days * _DAY_SECONDS)
    return [handoff.id for handoff in recent if handoff.phase in OVER]


def workstations(incomplete: str) -> list[str]:
    """Offer the enrolled workstations."""
    return _starting(incomplete, lambda: list(enrolled()))


def sessions(incomplete: str) -> list[str]:
    """Offer the recent sessions."""
    return _starting(incomplete, lambda: [session.id for session in discovery.recent(20)])


def handoffs(incomplete: str) -> list[str]:
    """Offer the open handoffs, and those of the last day."""
    return _starting(incomplete, lambda: _open_ids() + _finished_ids(days=1))


def away(incomplete: str) -> list[str]:
    """Offer the open handoffs."""
    return _starting(incomplete, _open_ids)


def finished(incomplete: str) -> list[str]:
    """Offer the last month's handoffs that are over."""
    return _starting(incomplete, lambda: _finished_ids(days=30))


def answers(incomplete: str) -> list[str]:
    """Offer the open handoffs, and yes and no."""
    return _starting(incomplete, lambda: [*_open_ids(), "yes", "no"])


def agents(incomplete: str) -> list[str]:
    """Offer the names of the agents."""
    return _starting(incomplete, lambda: [info.name for info in INFOS])
