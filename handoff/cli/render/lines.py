"""Output for programs: JSON, or a plain line for each change."""

from __future__ import annotations

import json
import time
from collections.abc import Callable, Iterable

from handoff.core import status
from handoff.core.states import AT_REST
from handoff.core.status import View
from handoff.core.text import duration, one_line, size


def emit(fields: dict[str, object]) -> None:
    print(json.dumps({"schema": status.SCHEMA, **fields}), flush=True)


def as_json(view: View) -> str:
    return json.dumps(status.public(view))


def as_text(view: View) -> str:
    handoff, state, report = view.handoff, status.state(view.handoff), view.handoff.report
    if handoff.phase not in AT_REST:
        doing = step(view, view.progress.sent == view.progress.total)
        advice = f". {view.progress.advice.message} {view.progress.advice.hint}" if view.progress.advice else ""
        return f"{handoff.id}  {state}" + ("" if doing == state else f": {doing}") + advice
    doing = f": {report.state.activity} {one_line(report.state.detail)}" if report and state == "running" else ""
    return f"{handoff.id}  {state}{doing.rstrip()}{' (stale)' if view.stale else ''}"


def lag(view: View) -> str:
    """Of a standby."""
    seconds = status.behind(view, time.time())
    return "getting ready" if seconds is None else f"{duration(seconds)} behind" if seconds else "level"


def is_transferring(view: View) -> bool:
    return bool(view.progress.total) and view.progress.step.startswith(("copying", "sending"))


def step(view: View, with_bytes: bool = True) -> str:
    progress = view.progress
    if progress.trouble:
        return f"{one_line(progress.trouble.message)} Trying again."
    text = one_line(progress.step) or status.state(view.handoff)
    return f"{text}, {size(progress.sent)} of {size(progress.total)}" if with_bytes and is_transferring(view) else text


def changes(updates: Iterable[list[View]], line: Callable[[View], str]) -> list[View]:
    """Gives the last update."""
    views: list[View] = []
    last: dict[str, str] = {}
    for views in updates:
        for view in views:
            if (now := line(view)) != last.get(view.handoff.id):
                last[view.handoff.id] = now
                print(now, flush=True)
    return views
