"""Showing handoffs as they move, in the form that fits the output: JSON, plain lines, or a live view."""

from __future__ import annotations

import sys
import time
from collections.abc import Iterable, Iterator
from dataclasses import replace

from handoff.cli.render import handoffs, lines, live, terminal
from handoff.core import status
from handoff.core.errors import Notice
from handoff.core.phases import AT_REST, Phase
from handoff.core.status import View
from handoff.laptop.outbound import said_once
from handoff.laptop.remote import follow
from handoff.sessions import caller
from handoff.store.laptop_journal import LaptopJournal

# How long `back` and `cancel` watch a workstation that does not answer. The worker goes on trying.
_PATIENCE_SECONDS = 5.0


def show(updates: Iterable[list[View]], as_json: bool, as_table: bool = False) -> list[View]:
    """Show each update, and return the last."""
    try:
        if as_json:
            return lines.changes(updates, lines.as_json)
        if not sys.stdout.isatty() or terminal.console().is_dumb_terminal:
            return lines.changes(updates, lines.as_text)
        return live.redraw(updates, handoffs.overview if as_table else handoffs.moving)
    except KeyboardInterrupt:
        print("\nStopped watching. It goes on: see `handoff status`.", file=sys.stderr)
        raise


def exit_code(views: list[View]) -> int:
    """Return 0 if it is safe to close, and else 1."""
    return 0 if all(map(status.safe_to_close, views)) else 1


def news(view: View) -> said_once.News:
    """Return what to say of a handoff. Only a person at a terminal is spared what they have been told before."""
    is_read = sys.stdout.isatty() and not caller.is_an_agent()
    return said_once.take_news(view) if is_read else said_once.everything(view)


def to_verdict(
    journal: LaptopJournal,
    ids: list[str],
    as_json: bool,
    edits: dict[str, Notice | None] | None = None,
    only_news: bool = False,
) -> int:
    """Follow handoffs to their verdict, print it, and return the exit code. `edits` has a warning for some, by id."""
    updates = follow.follow(journal, ids)
    views = show(
        ([replace(each, edits=(edits or {}).get(each.handoff.id)) for each in now] for now in updates), as_json
    )
    if not as_json:
        terminal.say(handoffs.verdict(views, news if only_news else said_once.everything))
    return exit_code(views)


def follow_with_patience(journal: LaptopJournal, ids: list[str], phase: Phase, notice: Notice) -> Iterator[list[View]]:
    """Follow handoffs, but stop if all that still move are in `phase` with the workstation out of reach.

    Those are then shown with the `notice`. The word ID in its hint is replaced by the handoff's id.
    """
    unanswered_since = None
    for views in follow.follow(journal, ids, ask_first=False):
        moving = [view for view in views if view.handoff.phase not in AT_REST]
        if not moving or not all(view.handoff.phase is phase and _trouble(view) for view in moving):
            unanswered_since = None
            yield views
            continue
        unanswered_since = unanswered_since or time.monotonic()
        are_stuck = all(view.handoff.obstacle for view in moving)
        if are_stuck or time.monotonic() - unanswered_since > _PATIENCE_SECONDS:
            for view in moving:
                _give_up_on(view, notice)
            yield views
            return
        yield views


def _trouble(view: View) -> Notice | None:
    return view.handoff.obstacle or view.progress.trouble


def _give_up_on(view: View, notice: Notice) -> None:
    cause = _trouble(view)
    if cause and cause.code != "taken_over":
        hint = notice.hint.replace("ID", view.handoff.id)
        view.handoff.obstacle = Notice(notice.code, f"{cause.message} {notice.message}", hint)
        view.progress.trouble = None
