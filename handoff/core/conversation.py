"""What the user sees of a session that is away, and what they give it."""

from __future__ import annotations

from dataclasses import dataclass
from enum import StrEnum, auto


class LogKind(StrEnum):
    PROMPT = auto()
    ANSWER = auto()
    TOOL = auto()
    ERROR = auto()
    # From handoff, or from the agent's program and not its model.
    NOTE = auto()


@dataclass(frozen=True)
class LogEntry:
    kind: LogKind
    text: str
    time: float


@dataclass(frozen=True)
class Question:
    """An open permission prompt. No later one has the same id."""

    id: str
    text: str


class Delivery(StrEnum):
    QUEUED = auto()
    # Recorded before the agent gets it, and so never given twice.
    GIVEN = auto()
    ARRIVED = auto()
    LOST = auto()


@dataclass
class Prompt:
    """One in a handoff's outbox."""

    id: str
    text: str
    interrupts: bool = False
    delivery: Delivery = Delivery.QUEUED
    # What it is queued behind.
    behind: str = ""
    # Once given: to which session, when, and where that history ended.
    session: str = ""
    given: float = 0.0
    mark: int = 0
