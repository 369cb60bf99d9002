"""An agent's session, as handoff sees it."""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import StrEnum, auto


class Activity(StrEnum):
    ACTIVE = auto()
    RUNNING_TOOL = auto()
    WAITING_INPUT = auto()
    RETRYING = auto()
    IDLE = auto()
    EXITED = auto()
    UNAVAILABLE = auto()


@dataclass(frozen=True)
class Pulse:
    """What a session is doing. `detail` is the tool, the question or the reason for a retry."""

    activity: Activity = Activity.UNAVAILABLE
    detail: str = ""
    since: float = 0.0
    pid: int | None = None

    @property
    def live(self) -> bool:
        return self.activity is not Activity.EXITED


@dataclass(frozen=True)
class Session:
    agent: str
    id: str
    title: str
    cwd: str
    updated: float
    pulse: Pulse = Pulse(Activity.EXITED)
    # Variables that point the agent at this session's history. They never leave the machine.
    environment: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Profile:
    """What a session must keep when it moves. The words are the agent's own."""

    version: str = ""
    provider: str = ""
    model: str = ""
    variant: str = ""
    mode: str = ""
    permissions: str = ""
    trusted: bool = False
    # The time of the newest record, for an agent that orders its history by the clock.
    newest: float = 0.0
    # Further settings that only the adapter understands.
    options: dict[str, str] = field(default_factory=dict)
