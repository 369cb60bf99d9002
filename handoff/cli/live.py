"""Showing handoffs as they change: redrawn in a terminal, a line for each change in a pipe, or JSON."""

from __future__ import annotations

import json
import os
import sys
import time
from collections.abc import Callable, Iterable

from handoff.cli import render
from handoff.core import status
from handoff.core.states import AT_REST
from handoff.core.status import View
from handoff.core.text import one_line

_SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"


def emit(fields: dict[str, object]) -> None:
    print(json.dumps({"schema": status.SCHEMA, **fields}), flush=True)


def say(lines: Iterable[str]) -> None:
    for line in lines:
        print(line, flush=True)


def ask(question: str) -> str:
    print(question, end="", flush=True)
    return sys.stdin.readline().strip()


def moving_rows(views: list[View]) -> list[str]:
    return render.rows(views, _SPINNER[int(time.monotonic() * 10) % len(_SPINNER)])


def show(
    updates: Iterable[list[View]], as_json: bool, draw: Callable[[list[View]], list[str]] = moving_rows
) -> list[View]:
    """Gives the last update."""
    views: list[View] = []
    drawn: list[str] = []
    last: dict[str, object] = {}
    redraw = not as_json and sys.stdout.isatty() and os.environ.get("TERM") != "dumb"
    for views in updates:
        if redraw:
            lines = draw(views)[: os.get_terminal_size().lines - 1 or None]
            if lines != drawn:
                up = f"\x1b[{len(drawn)}F" if drawn else ""
                sys.stdout.write(up + "".join(f"{line}\x1b[K\n" for line in lines) + "\x1b[J")
                sys.stdout.flush()
                drawn = lines
            continue
        for view in views:
            id = view.handoff.id
            now = status.public(view) if as_json else _line(view)
            if now != last.get(id):
                last[id] = now
                print(json.dumps(now) if as_json else now, flush=True)
    return views


def _line(view: View) -> str:
    handoff = view.handoff
    if handoff.phase not in AT_REST:
        state, step = status.state(handoff), render.step(view, view.progress.sent == view.progress.total)
        return f"{handoff.id}  {state}" + ("" if step == state else f": {step}")
    report = handoff.report
    doing = (
        f": {report.pulse.activity} {one_line(report.pulse.detail)}".rstrip()
        if report and status.state(handoff) == "running"
        else ""
    )
    return f"{handoff.id}  {status.state(handoff)}{doing}{' (stale)' if view.stale else ''}"
