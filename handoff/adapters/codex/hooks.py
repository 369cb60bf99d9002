"""Reading Codex's hook events. Loaded on every tool call, so it imports little.

No reply ends a turn: a fenced call is held, and the daemon is asked to interrupt. An editor's server cannot be
asked, so there the call is refused once the session has gone, and the model is told to end its turn.
"""

from __future__ import annotations

import json
import os
import re

from handoff.adapters.support import hook_events
from handoff.adapters.support.hook_events import ASKING, END, HOLD_SECONDS, PROMPT, START, TOOL, TOOLS_DONE, TURN_OVER

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping
    from typing import Any

    from handoff.system.process_table import Table

EVENTS = {
    "SessionStart": START,
    "UserPromptSubmit": PROMPT,
    "PreToolUse": TOOL,
    "PermissionRequest": ASKING,
    "PostToolUse": TOOLS_DONE,
    "Stop": TURN_OVER,
    "Interrupt": TURN_OVER,
    "SessionEnd": END,
}
# Codex allows the last two events no more than three seconds.
TIMEOUTS = dict.fromkeys(EVENTS, 60) | {"PreToolUse": HOLD_SECONDS, "Interrupt": 3, "SessionEnd": 3}


def database_folder(home: str, environment: Mapping[str, str]) -> str:
    """Return the folder of Codex's databases. Its setting counts before its variable."""
    import tomllib

    try:
        with open(f"{home}/config.toml", encoding="utf-8-sig") as file:
            setting = tomllib.loads(file.read()).get("sqlite_home")
    except (OSError, ValueError):
        setting = None
    if setting:
        return os.path.join(home, os.path.expanduser(setting))
    return environment.get("CODEX_SQLITE_HOME", "").strip() or home


def defer_goal(folder: str, id: str) -> bool:
    """Hold an active `/goal` until the next prompt, and return whether it was not held before.

    Such a goal begins turns by itself.
    """
    import glob
    import sqlite3

    query = """INSERT OR IGNORE INTO thread_goal_continuation_deferrals (thread_id)
               SELECT thread_id FROM thread_goals WHERE thread_id = ? AND status = 'active'"""
    added = 0
    for path in glob.glob(f"{glob.escape(folder)}/goals_*.sqlite"):
        db = sqlite3.connect(path, timeout=2, isolation_level=None)
        try:
            added += db.execute(query, [id]).rowcount
        except sqlite3.OperationalError:
            # It is locked, or of a release that has no such table.
            continue
        finally:
            db.close()
    return added > 0


def options_of(pid: int, cwd: str) -> list[str]:
    """Return the flags of the process that runs a thread. If that is the daemon, add those of the UIs in its folder."""
    from handoff.system.process_table import native, options

    table = native()
    found = options(table.argv(pid))
    for other in table.parents() if "app-server" in found else []:
        argv = table.argv(other)
        is_ui = bool(argv) and os.path.basename(argv[0]) == "codex" and "app-server" not in argv
        if other != pid and is_ui and table.cwd(other) == cwd:
            found += options(argv)
    return found


class CodexDialect(hook_events.Dialect):
    """One hook event of Codex."""

    events = EVENTS
    command = "$handoff"
    containers = ("spawn_agent", "wait_agent", "send_input", "resume_agent", "close_agent")

    def facts(self) -> dict[str, Any]:
        launch = self.launch()
        if launch and "host" not in launch:
            launch["options"] = options_of(self.pid(), os.path.realpath(self.cwd))
        return {"launch": launch} if launch else {}

    def typed(self) -> str:
        """Return the user's own words. An editor puts its open files first, and makes a skill's name a link."""
        request = self.prompt.rpartition("## My request for Codex:")[2].strip()
        return re.sub(r"\A\[(\$\w+)\]\([^)]*\)", r"\1", request)

    def host(self, table: Table) -> str:
        from handoff.adapters.codex import hosts

        return hosts.host_of(table, self.pid())

    def origin(self, record: dict[str, Any]) -> tuple[str, float] | None:
        """Return the thread that this one was forked from, and when.

        A fork fires no hook until its first prompt, which may come from a later process.
        """
        if self.kind != START or not os.path.exists(self.payload.get("transcript_path") or ""):
            return None
        with open(self.payload["transcript_path"], "rb") as rows:
            origin = json.loads(rows.readline() or "{}").get("payload", {}).get("forked_from_id")
        # An id begins with its time, in milliseconds.
        return (origin, int(self.session.replace("-", "")[:12], 16) / 1000) if origin else None

    def end_superseded(self, successor: str, program: str) -> None:
        """Archive the thread in a moment, since only one that nothing has loaded can be archived from outside."""
        from handoff.system import processes

        processes.detach(["/bin/sh", "-c", 'sleep 1; exec "$0" archive "$1"', program or "codex", self.session])

    def hold_next_turn(self) -> None:
        home = os.environ.get("CODEX_HOME") or os.path.expanduser("~/.codex")
        defer_goal(database_folder(home, os.environ), self.session)
