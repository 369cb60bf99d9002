"""Trying a session's work, as it is now, against the user's checkouts. The session goes on, and nothing is changed."""

from __future__ import annotations

from dataclasses import dataclass

from handoff.core.laptop_record import Handoff
from handoff.core.records import Summary
from handoff.laptop.inbound import apply, work_so_far


@dataclass(frozen=True)
class Trial:
    """What `back` would do."""

    summary: Summary
    # Why the work would land beside the checkouts.
    overlaps: list[str]
    # The files that both sides have changed, and that can be combined.
    combined: list[str]


def try_return(handoff: Handoff) -> Trial:
    """Fetch the work into a temporary folder, and compare it with the checkouts."""
    with work_so_far.copied(handoff) as (work, summary):
        overlaps, combined = apply.applier(handoff, work).preview()
    if reason := apply.reason_to_keep_apart(handoff):
        overlaps = [reason, *overlaps]
    return Trial(summary, overlaps, combined)
