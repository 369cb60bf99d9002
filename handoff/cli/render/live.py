"""Handoffs as they change, redrawn in a terminal."""

from __future__ import annotations

from collections.abc import Callable, Iterable

from rich.console import Group
from rich.live import Live
from rich.progress import BarColumn, Progress, TaskID, TextColumn, TimeRemainingColumn, TransferSpeedColumn
from rich.text import Text

from handoff.cli.render import lines, terminal
from handoff.core.status import View

# A smaller transfer is over before its bar could be read.
_LONG_BYTES = 2_000_000


def redraw(updates: Iterable[list[View]], draw: Callable[[list[View]], list[Text]]) -> list[View]:
    """Draw each update in place of the last, with a bar for each long transfer. Return the last update."""
    views: list[View] = []
    columns = (
        TextColumn("  {task.description}"),
        BarColumn(),
        TransferSpeedColumn(),
        TimeRemainingColumn(compact=True),
    )
    bars = Progress(*columns, console=terminal.console())
    tasks: dict[str, TaskID] = {}
    with Live(console=terminal.console(), auto_refresh=False, redirect_stdout=False, redirect_stderr=False) as live:
        # rich hides the cursor, and a signal that ends this process would leave it hidden.
        live.console.show_cursor()
        for views in updates:
            for view in views:
                id = view.handoff.id
                progress = view.progress
                if lines.is_transferring(view) and progress.total > _LONG_BYTES and progress.sent < progress.total:
                    if id not in tasks:
                        tasks[id] = bars.add_task(id, completed=progress.sent)
                    bars.update(tasks[id], completed=progress.sent, total=progress.total)
                elif id in tasks:
                    bars.remove_task(tasks.pop(id))
            live.update(Group(*draw(views), *([bars] if tasks else [])), refresh=True)
    return views
