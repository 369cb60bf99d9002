"""Giving the verdict to a user who is not watching a terminal."""

from __future__ import annotations

from handoff.core import status
from handoff.core.records import Handoff
from handoff.core.states import AT_REST, GOING_OUT
from handoff.core.text import one_line
from handoff.laptop.remote import follow
from handoff.store import board
from handoff.store.laptop_journal import LaptopJournal
from handoff.system import desktop


def announce(journal: LaptopJournal, handoff: Handoff) -> None:
    """The lid closes on them all, so handoffs that were on their way together share one verdict: that of the last."""
    others = [
        other for other in journal.current(handoff.created - 3600) if other.id != handoff.id and _counts(journal, other)
    ]
    if any(other.phase in GOING_OUT or (other.phase not in AT_REST and other.error) for other in others):
        return
    batch, since = [handoff], handoff.created
    for other in sorted(others, key=lambda other: -other.rested):
        if other.batch == handoff.batch or (other.rested > since and not other.attempt):
            batch, since = [*batch, other], min(since, other.created)
    # An answer from before the slowest was done may no longer hold.
    views = follow.ask(journal, [other.id for other in batch]) if len(batch) > 1 else [follow.view(handoff)]
    safe = all(map(status.safe_to_close, views))
    errors = [other.error for other in batch if other.error]
    if safe:
        title, text = "Safe to close", f"Running on {handoff.workstation}."
    else:
        title, text = (
            "Not safe to close",
            one_line(f"{errors[0].message} {errors[0].hint}") if errors else "`handoff status` says why.",
        )
    stopped = [warning for other in batch for warning in other.warnings if warning.code == "turn_stopped"]
    if stopped:
        text = one_line(f"{text} {stopped[0].message} {stopped[0].hint}")
    for other in batch:
        board.signal(other.spec.agent, other.spec.session, "toast", message=f"{title}. {text}", good=safe)
    if any(other.announce for other in batch):
        desktop.notify(f"handoff: {title}", text)


def _counts(journal: LaptopJournal, handoff: Handoff) -> bool:
    """Not a standby, nor one that was begun afresh."""
    return not handoff.spec.standby and not journal.has(handoff.fallback)
