"""What both machines know of a pull, which brings home a session that began on the workstation."""

from __future__ import annotations

from dataclasses import dataclass, field

from handoff.core.phases import PullStage
from handoff.core.session import Session


@dataclass(frozen=True)
class Limit:
    """One restriction on a session, in a form that is the same on any machine which has it."""

    # The name that `--without` takes. Several limits may share one.
    name: str
    # What it is or where it is set, for the user. It holds no secret.
    description: str
    digest: str
    # The other name that `--without` takes for it, if it has one.
    former_name: str = ""


@dataclass
class OwnRepo:
    """One of the workstation's own checkouts, described so that the laptop can find its clone of it."""

    role: str
    # Its path on the workstation.
    path: str
    below_home: str
    place: str
    branch: str | None
    # Its remotes' addresses, without any sign-in.
    remotes: list[str]
    # The newest commits of HEAD, newest first.
    commits: list[str]


@dataclass
class OwnSession:
    """A session that began on the workstation, with what the laptop must check before it is fenced."""

    session: Session
    # The agent's version there.
    version: str
    # Its profile's mode, which its history keeps.
    mode: str
    repos: list[OwnRepo]
    # The session's folder, as a place.
    cwd_place: str
    limits: list[Limit]


@dataclass
class PullRecord:
    """The workstation's record of a pull. A tombstone for an id that never arrived names no session."""

    id: str
    stage: PullStage = PullStage.ABSENT
    agent: str = ""
    session: str = ""
    # The variables that select the agent's home.
    environment: dict[str, str] = field(default_factory=dict)
    # The host name of the laptop that pulls it.
    laptop: str = ""
    # When it was fenced.
    since: float = 0.0
    # If a turn was under way: where the history ended then. A pull that is called off continues that turn.
    turn_mark: int | None = None
    # Whether `--now` ended a running tool.
    tool_interrupted: bool = False
    # The agent's open question, which the fence withdrew.
    question: str = ""
