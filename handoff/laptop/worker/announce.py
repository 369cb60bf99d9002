"""Giving the verdict to a user who is not watching a terminal: in the agent, and as a desktop notification."""

from __future__ import annotations

from handoff.core import status
from handoff.core.laptop_record import Handoff
from handoff.core.phases import AT_REST, GOING_OUT
from handoff.core.text import one_line
from handoff.laptop.remote import follow
from handoff.store import board
from handoff.store.laptop_journal import LaptopJournal
from handoff.system import desktop


def announce(journal: LaptopJournal, handoff: Handoff) -> None:
    """Say whether it is safe to close, unless another handoff is still on its way.

    Closing the laptop affects them all, so handoffs that were on their way together share one verdict, given last.
    """
    recent = journal.current(handoff.created - 3600)
    others = [other for other in recent if other.id != handoff.id and _counts(journal, other)]
    if any(other.phase in GOING_OUT or (other.phase not in AT_REST and other.error) for other in others):
        return
    batch = _left_together(handoff, others)
    # An answer from before the slowest was done may no longer hold.
    views = follow.ask(journal, [each.id for each in batch]) if len(batch) > 1 else [follow.view(handoff)]
    is_safe = all(map(status.safe_to_close, views))
    title = f"Safe to close{status.until([view.handoff for view in views])}" if is_safe else "Not safe to close"
    text = _explanation(batch, is_safe)
    for each in batch:
        board.signal(each.spec.agent, each.spec.session, "toast", message=f"{title}. {text}", good=is_safe)
    if any(each.request.announce for each in batch):
        desktop.notify(f"handoff: {title}", text)


def _counts(journal: LaptopJournal, handoff: Handoff) -> bool:
    """Return whether a handoff has a say in the verdict. A standby has none, nor has one that was begun afresh."""
    return not handoff.spec.is_standby and not journal.has(handoff.standby.fallback)


def _left_together(handoff: Handoff, others: list[Handoff]) -> list[Handoff]:
    """List the handoff with those that the same command began, and those that were on their way at the same time."""
    batch = [handoff]
    since = handoff.created
    for other in sorted(others, key=lambda other: -other.at_rest_since):
        has_overlapped = other.at_rest_since > since and not other.back.attempt
        if other.request.batch == handoff.request.batch or has_overlapped:
            batch.append(other)
            since = min(since, other.created)
    return batch


def _explanation(batch: list[Handoff], is_safe: bool) -> str:
    errors = [each.error for each in batch if each.error]
    if is_safe:
        text = f"Running on {batch[0].workstation}."
        if any(each.sent.owes_commits for each in batch):
            text += f" {status.STILL_CROSSING}"
    elif errors:
        text = f"{errors[0].message} {errors[0].hint}"
    else:
        text = "`handoff status` says why."
    stopped = [warning for each in batch for warning in each.warnings if warning.code == "turn_stopped"]
    if stopped:
        text += f" {stopped[0].message} {stopped[0].hint}"
    return one_line(text)
