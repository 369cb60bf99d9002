"""A fence as a type: why a session may not run on this machine.

A fence is a file on the board, and its existence is all that stops the session. What the file holds says who set it and
what lifts it. Hooks must start quickly, so they read that file through `board` and do not load this module.
"""

from __future__ import annotations

from dataclasses import dataclass
from enum import Enum, auto
from typing import Any

from handoff.store import board


class FenceKind(Enum):
    """Why a session is fenced."""

    # The user's own session is in a handoff. A fence that cannot be read counts as this kind.
    AWAY = auto()
    # The session was forked from one that is away.
    INHERITED = auto()
    # The session came back under a new id. This fence guards the old history for good.
    SUPERSEDED = auto()
    # On a workstation: the history is a handoff's copy, which may not run now.
    COPY = auto()
    # On a workstation: the history came only because a session that was handed off builds on it.
    BASE = auto()
    # The session is a throwaway, with which handoff tries a bridge or warms an agent up.
    REHEARSAL = auto()


@dataclass(frozen=True)
class Fence:
    """What one fence's file says."""

    kind: FenceKind
    # The id of the handoff that set it, if one did.
    handoff: str = ""
    # What the bridge says as it refuses.
    message: str = ""
    # For a superseded session: the id that replaced it.
    successor: str = ""

    @property
    def is_users_session(self) -> bool:
        """Return whether it guards work of the user's own that a handoff has taken."""
        return self.kind in (FenceKind.AWAY, FenceKind.INHERITED) and bool(self.handoff)

    @property
    def is_handoffs_copy(self) -> bool:
        """Return whether handoff put the history on this machine, and so may replace it."""
        return self.kind in (FenceKind.COPY, FenceKind.BASE)


def _kind_of(stored: dict[str, Any]) -> FenceKind:
    """Return a stored fence's kind. The file has no field for it, so the keys that are present decide."""
    if stored.get("handoff") == board.SUPERSEDED:
        return FenceKind.SUPERSEDED
    keys = {
        "rehearsal": FenceKind.REHEARSAL,
        "base": FenceKind.BASE,
        "copy": FenceKind.COPY,
        "origin": FenceKind.INHERITED,
    }
    return next((kind for key, kind in keys.items() if key in stored), FenceKind.AWAY)


def read(agent: str, session: str) -> Fence | None:
    """Return the session's fence, or None if it may run."""
    stored = board.read(board.FENCES, agent, session)
    if stored is None:
        return None
    kind = _kind_of(stored)
    handoff = "" if kind in (FenceKind.SUPERSEDED, FenceKind.BASE) else str(stored.get("handoff", ""))
    return Fence(kind, handoff, str(stored.get("message", "")), str(stored.get("successor", "")))


def every() -> dict[tuple[str, str], Fence]:
    """Return all fences on this machine, by agent and session."""
    names = [(agent, name) for agent in board.agents(board.FENCES) for name in board.names(board.FENCES, agent)]
    return {name: fence for name in names if (fence := read(*name))}


def put(
    agent: str,
    session: str,
    fence: Fence,
    *,
    interrupt: bool = False,
    since: float | None = None,
) -> None:
    """Fence a session. Unless it is a throwaway, the fence is on the disk when this returns.

    With `interrupt`, its bridge also ends a running tool. A fork that is made after `since` inherits the fence.
    """
    fields: dict[str, Any] = {} if since is None else {"since": since}
    handoff = fence.handoff
    match fence.kind:
        case FenceKind.SUPERSEDED:
            handoff = board.SUPERSEDED
            fields["successor"] = fence.successor
        case FenceKind.COPY:
            fields["copy"] = True
        case FenceKind.BASE:
            handoff = "base"
            fields["base"] = True
        case FenceKind.REHEARSAL:
            # It has no message, since a bridge of a released build would take an empty one for no refusal.
            board.write(board.FENCES, agent, session, {"rehearsal": True})
            return
        case FenceKind.INHERITED:
            raise ValueError("a fence is inherited through board.inherit")
    board.fence(agent, session, handoff, fence.message, interrupt, **fields)
