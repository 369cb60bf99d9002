"""The part of an adapter that reads a session's history, and what it reports."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from handoff.adapters.base.program import Program
from handoff.core.conversation import LogEntry
from handoff.core.model_errors import Cause

# The error for a turn that ended without an answer.
EMPTY_REPLY = "its reply was empty"


@dataclass(frozen=True)
class Answer:
    """What a session's history has gained since a mark: whether the model answered, and how the turn ended."""

    # New text or a tool call that really came from the model.
    answered: bool = False
    # The model's latest text.
    said: str = ""
    # The error that the turn ended in.
    error: str = ""
    # The model has finished an answer: a tool call in full, or text that ended the turn well.
    finished: bool = False
    # An error that the agent has met several times in a row, and will try again after.
    retrying: str = ""
    # An error that it has met fewer times than that, where no event tells of its tries.
    passing: str = ""
    # When the error came.
    at: float = 0.0
    # When the agent says that the error will have passed.
    resets: float = 0.0
    # Whether the agent then goes on by itself.
    goes_on: bool = False
    # The error's cause, where the agent names one.
    cause: Cause | None = None


class LogRecord(NamedTuple):
    """What one record of a history adds to `handoff log`."""

    entries: list[LogEntry]
    # Where the history goes on after it. None if it may still grow.
    end: int | None


class History(ABC):
    """Reads a session's history where the agent keeps it.

    A mark is a number that stands for a position in a history. Only the adapter knows what it counts.
    """

    def __init__(self, program: Program) -> None:
        self.program = program

    def family(self, id: str) -> list[str]:
        """List the session and its subagents, where those have ids of their own. Parents come first."""
        return [id]

    @abstractmethod
    def size(self, id: str) -> int:
        """Return about how many bytes an export would have."""

    @abstractmethod
    def mark(self, id: str) -> int:
        """Return the mark of the history's present end."""

    @abstractmethod
    def answer(self, id: str, mark: int) -> Answer:
        """Return what the model has answered since the mark."""

    @abstractmethod
    def log(self, id: str, mark: int) -> Iterator[LogRecord]:
        """Yield the conversation since the mark. Nothing before it is read."""

    @abstractmethod
    def typed(self, id: str, mark: int) -> list[str]:
        """List the user's prompts and shell commands since the mark."""

    @abstractmethod
    def texts(self, id: str, containing: str, mark: int = 0) -> Iterator[str]:
        """Yield the strings of those records that contain the text, oldest first.

        With a mark, only the session's own records count, and not its subagents'.
        """

    def outputs(self, id: str) -> Path | None:
        """Return the folder of stored tool output, which the history names by its full path."""
        return None

    def successor(self, id: str) -> str | None:
        """Return the session that the agent has moved this one to, if any."""
        return None

    def other_sessions(self, id: str) -> list[str]:
        """List the other sessions that would be deleted with the handoff's folder."""
        return []
