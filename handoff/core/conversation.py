"""The records behind `log`, `answer` and `send`: what a session that is away has said, asks, and is to be told."""

from __future__ import annotations

from dataclasses import dataclass, replace
from enum import StrEnum, auto

from handoff.core.errors import Notice

_OUTPUT_LINES = 6
_OUTPUT_CHARACTERS = 1000


class LogKind(StrEnum):
    """Who or what an entry of the log is from."""

    PROMPT = auto()
    ANSWER = auto()
    TOOL = auto()
    ERROR = auto()
    # From handoff, or from the agent's program and not its model.
    NOTE = auto()
    # The end of a tool that failed. `with_failures` joins it to the tool's own entry.
    FAILURE = auto()


@dataclass(frozen=True)
class LogEntry:
    """One entry of what `handoff log` shows."""

    kind: LogKind
    text: str
    time: float
    # Whether the tool ended in an error, and then the end of what it printed.
    failed: bool = False
    output: str = ""
    # The agent's id for a tool call.
    call: str = ""


def failure(line: str, time: float, call: str, output: str) -> LogEntry:
    """Return the entry for the end of a tool that failed. `line` describes its call."""
    lines = [each for each in output[-_OUTPUT_CHARACTERS:].splitlines() if each.strip()]
    return LogEntry(LogKind.FAILURE, line, time, True, "\n".join(lines[-_OUTPUT_LINES:]), call)


def with_failures(entries: list[LogEntry]) -> list[LogEntry]:
    """Mark each tool that failed. One whose call was on an earlier page is shown again."""
    shown: list[LogEntry] = []
    places: dict[str, int] = {}
    for entry in entries:
        if entry.kind is not LogKind.FAILURE:
            places[entry.call] = len(shown)
            shown.append(entry)
        elif entry.call and entry.call in places:
            shown[places[entry.call]] = replace(shown[places[entry.call]], failed=True, output=entry.output)
        else:
            shown.append(replace(entry, kind=LogKind.TOOL))
    return shown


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
