"""`handoff log` and `handoff diff`."""

from __future__ import annotations

import shutil
import sys
import time

from handoff.cli.commands import target
from handoff.cli.render import lines
from handoff.core import codec, messages
from handoff.core.conversation import LogEntry

_FOLLOW_SECONDS = 0.5


def log(id: str | None, follow: bool, as_json: bool) -> None:
    with target.reach(id) as (handoff, endpoint):
        cursor: dict[str, list[int]] = {}
        while True:
            page = endpoint.call(messages.ReadLog(handoff.id, cursor))
            _show(handoff.id, page.entries, as_json)
            if page.over or not (page.more or follow):
                return
            cursor = page.cursor
            time.sleep(0 if page.more else _FOLLOW_SECONDS)


def _show(id: str, entries: list[LogEntry], as_json: bool) -> None:
    if as_json:
        for entry in entries:
            lines.emit({"id": id, **codec.dump(entry)})
    elif entries:
        from handoff.cli.render import conversation, terminal

        terminal.say(line for entry in entries for line in conversation.entry(entry))
        sys.stdout.flush()


def diff(id: str | None, stat: bool) -> None:
    with target.reach(id, also_over=True) as (handoff, endpoint):
        text = endpoint.call(messages.Diff(handoff.id, shutil.get_terminal_size().columns if stat else 0))
    if text:
        from handoff.cli.render import patch

        patch.show(text)
    else:
        print("Nothing has changed since the handoff.", file=sys.stderr)
