"""An agent's session in terms that are the same for every agent: what it is, what it does, and how it is set."""

from __future__ import annotations

import json
import re
from dataclasses import dataclass, field, replace
from enum import StrEnum, auto

# In a profile's rules: the folder that holds the handoff's worktrees, which only the workstation knows.
WORKTREES = "<worktrees>"
# The host of a session that runs in no editor or app.
TERMINAL = "terminal"


class Activity(StrEnum):
    """What a session is doing. UNAVAILABLE means that this is not known."""

    ACTIVE = auto()
    RUNNING_TOOL = auto()
    WAITING_INPUT = auto()
    RETRYING = auto()
    IDLE = auto()
    # Only in a workstation's report: stopped by a usage limit, or by another error.
    LIMITED = auto()
    FAILED = auto()
    EXITED = auto()
    UNAVAILABLE = auto()


@dataclass(frozen=True)
class SessionState:
    """What a session is doing. `detail` is the tool, the question or the reason for a retry."""

    activity: Activity = Activity.UNAVAILABLE
    detail: str = ""
    # When this activity began.
    since: float = 0.0
    pid: int | None = None

    @property
    def live(self) -> bool:
        """Return whether a process may have the session open. Not knowing counts as yes."""
        return self.activity is not Activity.EXITED

    @property
    def busy(self) -> bool:
        """Return whether the session may be in the middle of a turn. Not knowing counts as yes."""
        return self.activity not in (Activity.IDLE, Activity.EXITED)


@dataclass(frozen=True)
class Session:
    """One conversation with an agent, on this machine."""

    agent: str
    id: str
    title: str
    cwd: str
    updated: float
    state: SessionState = SessionState(Activity.EXITED)
    # Variables that point the agent at this session's history. They never leave the machine.
    environment: dict[str, str] = field(default_factory=dict)
    # TERMINAL, or the editor or app that has the session open or had it last.
    host: str = TERMINAL


@dataclass(frozen=True)
class Profile:
    """The model, mode and permissions that a session must keep when it moves, in the agent's own words."""

    version: str = ""
    provider: str = ""
    model: str = ""
    variant: str = ""
    mode: str = ""
    permissions: str = ""
    trusted: bool = False
    # The time of the newest record, for an agent that orders its history by the clock.
    newest: float = 0.0
    # Further settings that only the adapter understands. Paths are moved in "rules" and "sandbox" alone.
    options: dict[str, str] = field(default_factory=dict)

    def settled(self) -> Profile:
        """Return the profile without the fields that change with every turn or upgrade.

        An agent that was started early must start again if this has changed.
        """
        return replace(self, version="", newest=0)

    def with_paths(self, moves: dict[str, str]) -> Profile:
        """Return the profile with each old path in its rules and sandbox replaced by the new one.

        A rule that names a checkout must name it where it now is, or a deny would stop matching.
        """
        quoted = {json.dumps(old)[1:-1]: json.dumps(new)[1:-1] for old, new in moves.items()}
        pattern = "|".join(map(re.escape, sorted(quoted, key=len, reverse=True)))
        moved = {
            key: re.sub(rf'({pattern})(?=[/")])', lambda old: quoted[old[0]], self.options[key])
            for key in self.options.keys() & {"rules", "sandbox"}
        }
        return replace(self, options=self.options | moved)
