"""Giving the verdict to a user who is not watching a terminal."""

from __future__ import annotations

from handoff.core import status
from handoff.core.records import Handoff
from handoff.core.states import AT_REST
from handoff.core.text import one_line
from handoff.store import board
from handoff.store.journal import Journal
from handoff.system import desktop


def announce(journal: Journal, handoff: Handoff) -> None:
    """Sessions that left together share one verdict, which the last of them gives."""
    batch = [other for other in journal.current(handoff.created - 3600) if other.batch == handoff.batch] or [handoff]
    if any(other.phase not in AT_REST for other in batch):
        return
    safe = all(map(status.safe_to_close, batch))
    errors = [other.error for other in batch if other.error]
    if safe:
        title, text = "Safe to close", f"Running on {handoff.workstation}."
    else:
        title, text = (
            "Not safe to close",
            one_line(f"{errors[0].message} {errors[0].hint}") if errors else "It was cancelled.",
        )
    for other in batch:
        board.signal(other.visit.agent, other.visit.session, "toast", message=f"{title}. {text}", good=safe)
    if handoff.announce:
        desktop.notify(f"handoff: {title}", text)
