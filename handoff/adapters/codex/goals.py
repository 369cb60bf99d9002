"""Moving a thread's `/goal`, which keeps it working turn after turn.

Codex has it in a database, and not in the rollout.
"""

from __future__ import annotations

import json
import sqlite3
from contextlib import closing
from pathlib import Path

from handoff.adapters.codex import hooks
from handoff.adapters.codex.history import CodexHistory
from handoff.system import files

# The goal's file in an export.
FILE = "goal.json"
_VERSION = 1
_COLUMNS = (
    *("goal_id", "objective", "status", "token_budget", "tokens_used", "time_used_seconds"),
    *("created_at_ms", "updated_at_ms"),
)


def export(history: CodexHistory, id: str, folder: Path) -> None:
    """Write the thread's goal, if it has one, into an export."""
    query = f"SELECT {', '.join(_COLUMNS)} FROM thread_goals WHERE thread_id = ?"
    for row in history.query(query, id, database="goals"):
        files.write(folder / FILE, json.dumps({"version": _VERSION, **dict(zip(_COLUMNS, row, strict=True))}))


def receive(history: CodexHistory, id: str, folder: Path) -> None:
    """Give the thread the goal in an export, held until the next prompt.

    A goal that is only here was cleared on the other machine, and is paused.
    """
    goal = json.loads((folder / FILE).read_bytes()) if (folder / FILE).exists() else None
    if goal and not history.databases("goals"):
        history.program.call("thread/read", id)
    if goal or history.query("SELECT 1 FROM thread_goals WHERE thread_id = ?", id, database="goals"):
        for path in history.databases("goals"):
            with closing(sqlite3.connect(path, timeout=10)) as db, db:
                if goal:
                    into = f"thread_goals (thread_id, {', '.join(_COLUMNS)}) VALUES (?{', ?' * len(_COLUMNS)})"
                    db.execute(f"REPLACE INTO {into}", [id, *map(goal.get, _COLUMNS)])
                else:
                    db.execute(
                        "UPDATE thread_goals SET status = 'paused' WHERE thread_id = ? AND status = 'active'", [id]
                    )
        hooks.defer_goal(history.program.database_folder, id)
