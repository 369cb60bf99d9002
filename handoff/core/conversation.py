"""The records behind `log`, `answer` and `send`: what a session that is away has said, asks, and is to be told."""

from __future__ import annotations

from dataclasses import dataclass
from enum import StrEnum, auto

from handoff.core.errors import Notice


class LogKind(StrEnum):
    """Who or what an entry of the log is from."""

    PROMPT = auto()
    ANSWER = auto()
    TOOL = auto()
    ERROR = auto()
    # From handoff, or from the agent's program and not its model.
    NOTE = auto()


@dataclass(frozen=True)
class LogEntry:
    """One entry of what `handoff log` shows."""

    kind: LogKind
    text: str
    time: float


@dataclass(frozen=True)
class Question:
    """An open permission prompt. No later one has the same id."""

    id: str
    text: str


class Delivery(StrEnum):
    """How far a prompt has got on its way to the agent."""

    QUEUED = auto()
    # Recorded before the agent gets it, and so never given twice.
    GIVEN = auto()
    # It has been found in the history.
    ARRIVED = auto()
    # It could not be given, or never showed in the history as it was written.
    LOST = auto()


@dataclass
class Prompt:
    """A prompt in a handoff's outbox, where it waits for the session on the workstation."""

    id: str
    text: str
    # Whether it stops the running turn, as with `send --now`.
    interrupts: bool = False
    delivery: Delivery = Delivery.QUEUED
    # What it is queued behind.
    behind: str = ""
    # The session to which it was given.
    session: str = ""
    # When it was given.
    given: float = 0.0
    # Where that session's history ended then.
    mark: int = 0
    # Why it was lost, if that is known.
    error: Notice | None = None
    # Whether it is handoff's own, to have a turn go on. Until it is given, `session` and `mark` are of its queueing.
    is_own: bool = False
