"""Which sessions are open and what they are doing, from the records that the bridges keep on the board.

A record counts only while the process that wrote it lives.
"""

from __future__ import annotations

import time
from typing import Any

from handoff.core.session import Activity, SessionState
from handoff.store import board
from handoff.system.birth import birth

Record = dict[str, Any]
_MOST_TELLING_FIRST = [Activity.WAITING_INPUT, Activity.RUNNING_TOOL, Activity.RETRYING, Activity.ACTIVE, Activity.IDLE]


def alive(record: Record) -> bool:
    """Return whether the process that wrote the record still runs."""
    return "pid" in record and record.get("birth") is not None and birth(record["pid"]) == record["birth"]


def records(agent: str, sessions: list[str] | None = None) -> list[Record]:
    """List the records of these sessions, or of all, oldest first. Those of ended processes are included."""
    names = [
        name for name in board.names(board.SESSIONS, agent) if sessions is None or name.rpartition("@")[0] in sessions
    ]
    found = (board.read(board.SESSIONS, agent, name) for name in names)
    return sorted((record for record in found if record), key=lambda record: record.get("heard", 0))


def open_records(agent: str, sessions: list[str] | None = None) -> list[Record]:
    """List the records of sessions that a running process is working on, or shows to the user."""
    return [
        record
        for record in records(agent, sessions)
        if (record["activity"] != Activity.IDLE or not (record.get("closed") or record.get("background")))
        and alive(record)
    ]


def latest(agent: str, session: str, field: str) -> Any:
    """Return the newest value that any record of the session has for this field, or None."""
    return next((record[field] for record in reversed(records(agent, [session])) if record.get(field)), None)


def state(agent: str, family: list[str]) -> SessionState:
    """Return what a session is doing, given its id and then those of its subagents.

    A subagent's tool or question speaks for the whole session; its idleness does not keep the session live.
    """
    found = [r for r in open_records(agent, family) if r["session"] == family[0] or r["activity"] != Activity.IDLE]
    return most_telling(
        [SessionState(Activity(r["activity"]), r.get("detail", ""), r.get("since", 0), r["pid"]) for r in found]
    )


def most_telling(states: list[SessionState]) -> SessionState:
    """Return the live state that matters most to the user, or that of an ended session if none is live."""
    live = [state for state in states if state.live]
    return min(live, key=lambda state: _MOST_TELLING_FIRST.index(state.activity), default=SessionState(Activity.EXITED))


def choices(agent: str, session: str) -> Record:
    """Return what the user has last chosen in a UI that shows the session, or nothing if none says."""
    names = [name for name in board.names(board.CHOICES, agent) if name.rpartition("@")[0] == session]
    found = [record for name in names if (record := board.read(board.CHOICES, agent, name)) and alive(record)]
    return max(found, key=lambda record: record["heard"], default={})


def bridge_of(agent: str, pid: int) -> str | None:
    """Return the version of the bridge that this process has loaded, or None if it has loaded none."""
    record = board.read(board.PROCESSES, agent, str(pid))
    return str(record.get("bridge")) if record and alive(record) else None


def prune(agent: str) -> None:
    """Delete signals that no bridge took, and the records of ended processes.

    Each session's last record stays, since it says how the session ran.
    """
    for name in board.names(board.SIGNALS, agent):
        if (board.read(board.SIGNALS, agent, name) or {}).get("at", 0) < time.time() - 3600:
            board.remove(board.SIGNALS, agent, name)
    newest = {record["session"]: record["pid"] for record in records(agent)}
    for kind in (board.SESSIONS, board.PROCESSES, board.CHOICES):
        for name in board.names(kind, agent):
            record = board.read(kind, agent, name) or {}
            if not alive(record) and newest.get(record.get("session"), 0) != record.get("pid"):
                board.remove(kind, agent, name)
