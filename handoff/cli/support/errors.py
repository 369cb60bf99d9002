"""Showing the error that ended a command."""

from __future__ import annotations

import os

from handoff.adapters.registry import INFOS
from handoff.cli.render import lines, terminal
from handoff.core import codec
from handoff.core.errors import Notice, explain


def report(error: Exception, as_json: bool) -> None:
    """Print an error: as JSON, or in words on the error output."""
    notice = explain(error, "this machine")
    if notice.code == "io_error" and any(info.sandbox_variable in os.environ for info in INFOS):
        hint = "Run it outside the sandbox, or have the user type the agent's handoff command."
        notice = Notice("sandboxed", "handoff cannot work inside the sandbox.", hint)
    if as_json:
        lines.emit({"error": codec.dump(notice)})
    else:
        terminal.say(terminal.notice("error", notice), stderr=True)
