"""How a session's process was started. Its flags can hold limits, so the bridge keeps them for after it has ended."""

from __future__ import annotations

from handoff.adapters.base import presence
from handoff.core.session import Session
from handoff.store import fences
from handoff.system import processes


def last_record(agent: str, session: str, having: str = "session") -> presence.Record:
    """Return the record with that field of the process that has the session, or else of the last one that had it.

    A session that came back under a new id has none until it is resumed, so that of its old id counts.
    """
    seen = [session]
    while True:
        records = [record for record in presence.records(agent, seen[-1:]) if having in record]
        if records:
            break
        earlier = _predecessor(agent, seen[-1])
        if earlier is None or earlier in seen:
            return {}
        seen.append(earlier)
    return max(reversed(records), key=lambda record: presence.alive(record) and not record.get("closed"))


def _predecessor(agent: str, session: str) -> str | None:
    """Return the id that the session had before it came back under this one."""
    for (fenced_agent, name), fence in fences.every().items():
        if fenced_agent == agent and fence.successor == session:
            return name
    return None


def options(session: Session) -> list[str] | None:
    """Return the words of the session's command line, or None if they are not known."""
    if session.state.pid and (process := processes.find(session.state.pid)):
        return process.options()
    launch = last_record(session.agent, session.id, "launch").get("launch", {})
    # opencode's bridge records its variables, and no words.
    return list(launch["options"]) if "options" in launch else None
