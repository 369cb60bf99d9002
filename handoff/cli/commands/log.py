"""`handoff log`: show the conversation since the handoff."""

import sys
import time
from dataclasses import dataclass
from typing import Annotated

from typer import Option

from handoff.cli.render import conversation, lines
from handoff.cli.render.terminal import say
from handoff.cli.support import target
from handoff.cli.support.options import (
    AwayId,
    Json,
)
from handoff.core import messages
from handoff.core.conversation import LogEntry

EXAMPLES = ["log", "log k3f9x2 --follow"]

_FOLLOW_SECONDS = 0.5


@dataclass
class Options:
    id: AwayId = None
    follow: Annotated[bool, Option("--follow", "-f", help="Go on showing it as it grows.")] = False
    as_json: Json = False


def run(options: Options) -> int:
    """Print the conversation page by page, and with --follow until the session leaves the workstation."""
    with target.reach(options.id) as (handoff, endpoint):
        cursor: dict[str, list[int]] = {}
        while True:
            page = endpoint.call(messages.ReadLog(handoff.id, cursor))
            for entry in page.entries:
                _show(handoff.id, entry, options.as_json)
            sys.stdout.flush()
            if page.over or not (page.more or options.follow):
                return 0
            cursor = page.cursor
            if not page.more:
                time.sleep(_FOLLOW_SECONDS)


def _show(id: str, entry: LogEntry, as_json: bool) -> None:
    if as_json:
        lines.emit({"id": id} | {name: getattr(entry, name) for name in ("kind", "text", "time", "failed", "output")})
    else:
        say(conversation.entry(entry))
