"""Output for programs: JSON, or a plain line for each change."""

from __future__ import annotations

import json
import time
from collections.abc import Callable, Iterable

from handoff.core import status
from handoff.core.phases import AT_REST
from handoff.core.status import View
from handoff.core.text import duration, one_line, size


def emit(fields: dict[str, object]) -> None:
    """Print one JSON object, with the version of the schema."""
    print(json.dumps({"schema": status.SCHEMA, **fields}), flush=True)


def as_json(view: View) -> str:
    """Return a handoff's status as one line of JSON."""
    return json.dumps(status.public(view))


def as_text(view: View) -> str:
    """Return a handoff's status as one plain line."""
    handoff = view.handoff
    state = status.state(handoff)
    line = f"{handoff.id}  {state}"
    if handoff.phase not in AT_REST:
        # A count of bytes that is still rising would make a new line each time.
        doing = step(view, with_bytes=view.progress.sent == view.progress.total)
        if doing != state:
            line += f": {doing}"
        advice = view.progress.advice
        return f"{line}. {advice.message} {advice.hint}" if advice else line
    if handoff.report and state == "running":
        line += f": {handoff.report.state.activity} {one_line(handoff.report.state.detail)}".rstrip()
    return f"{line} (stale)" if view.stale else line


def lag(view: View) -> str:
    """Return how far a standby is behind its session, in words."""
    seconds = status.behind(view, time.time())
    if seconds is None:
        return "getting ready"
    return f"{duration(seconds)} behind" if seconds else "up to date"


def is_transferring(view: View) -> bool:
    """Return whether the worker's step is one that moves bytes."""
    return bool(view.progress.total) and view.progress.step.startswith(("copying", "sending"))


def step(view: View, with_bytes: bool = True) -> str:
    """Return what the worker is doing, or why it cannot."""
    progress = view.progress
    if progress.trouble:
        return f"{one_line(progress.trouble.message)} Trying again."
    text = one_line(progress.step) or status.state(view.handoff)
    return f"{text}, {size(progress.sent)} of {size(progress.total)}" if with_bytes and is_transferring(view) else text


def changes(updates: Iterable[list[View]], line: Callable[[View], str]) -> list[View]:
    """Print each handoff's line whenever it changes, and return the last update."""
    views: list[View] = []
    last: dict[str, str] = {}
    for views in updates:
        for view in views:
            if (now := line(view)) != last.get(view.handoff.id):
                last[view.handoff.id] = now
                print(now, flush=True)
    return views
