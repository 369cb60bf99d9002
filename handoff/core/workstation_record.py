"""The workstation's record of a handoff, in parts.

Only the workstation's journal changes a stored record, and states.py has the rules for its stage.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import StrEnum

from handoff.core.codec import part, seldom, stored_as
from handoff.core.conversation import Delivery, LogEntry, Prompt
from handoff.core.errors import Notice
from handoff.core.phases import Stage
from handoff.core.readback import Readback
from handoff.core.records import HandoffSpec, StandbyCopy

# The claim on a handoff after `rescue`. A laptop gives it only once it knows of that.
RESCUE_CLAIM = "rescue"


@dataclass
class Arrival:
    """How much of the session has arrived."""

    # The number of the newest shipment that has been begun.
    writing: int = 0
    # The number of the newest shipment that is whole on the disk.
    unpacked: int = 0
    # For a standby: when the laptop last asked to keep it.
    renewed: float = 0.0
    # The prompt that resumes the session. It comes with the grant.
    prompt: str = ""
    # What `rescue` would go on from.
    copy: StandbyCopy | None = field(default=None, metadata=seldom())
    # Whether the user has been told that the laptop fell silent in mid-turn.
    is_abandoned: bool = field(default=False, metadata=seldom())
    # Whether the laptop sleeps, so that only `notify` can give the verdict.
    is_alone: bool = field(default=False, metadata=seldom())

    @property
    def copied(self) -> float:
        """When the copy was last known to be up to date, or zero if there is none."""
        return self.renewed - self.copy.lag if self.copy else 0.0


@dataclass(frozen=True)
class Rescue:
    """What a session that `rescue` has begun goes on from."""

    # The session's id on the laptop.
    original: str
    # Where its history ended in the copy.
    mark: int


@dataclass(frozen=True)
class Power:
    """How long the machine will stay up for a session."""

    is_checked: bool = False
    # Why it will fall asleep while the session still needs it.
    will_sleep: Notice | None = None
    # When it stops in any case, or zero.
    until: float = 0.0
    # Why the user's `stops_at` has not said when.
    stop_unknown: Notice | None = None


@dataclass
class PaneState:
    """What is known of the pane. A new launcher replaces all of it, since nothing proved of an old pane holds."""

    # The folder of the build that the launcher runs.
    launcher_build: str = ""
    # Whether the agent could start at once.
    ready: bool = False
    # Whether the pane has outlived the login that made it.
    outlived_login: bool = False
    # The start time of each of the agent's processes, by pid.
    processes: dict[str, str] = field(default_factory=dict)
    # What the launcher is waiting for, before the model has answered.
    step: str = ""
    # The text of a dialog that keeps the agent from starting.
    dialog: str = ""
    # Why the launcher has been unable to watch the session for some time.
    watch_fault: Notice | None = None
    power: Power = field(default_factory=Power)


@dataclass
class ReadbackState:
    """The laptop's questions about the set-up, and the launcher's last answer."""

    asked: int = field(default=0, metadata=stored_as("readbacks_asked"))
    answer: Readback = field(default_factory=Readback, metadata=stored_as("readback"))

    @property
    def is_owed(self) -> bool:
        """Whether the launcher has yet to answer the last question."""
        return self.answer.number < self.asked


@dataclass(frozen=True)
class SetupRun:
    """A run of a repo's `setup` before the grant."""

    # A digest of the files that the command may have read.
    inputs: str
    succeeded: bool

    def to_stored(self) -> str:
        """Return the journal's form: the digest, with `!` before it if the run failed."""
        return self.inputs if self.succeeded else f"!{self.inputs}"

    @classmethod
    def from_stored(cls, stored: str) -> SetupRun:
        """Read the form that `to_stored` returns."""
        return cls(stored.removeprefix("!"), succeeded=not stored.startswith("!"))


@dataclass
class EarlySetup:
    """What the repos' `setup` commands have done before the grant, by place."""

    last_runs: dict[str, SetupRun] = field(default_factory=dict, metadata=stored_as("set_up"))
    # The ignored files that those runs made.
    made: dict[str, list[str]] = field(default_factory=dict, metadata=stored_as("made_ahead"))


class Moment(StrEnum):
    """A time at which the laptop had the same history as the workstation."""

    ARRIVED = "arrived"
    # `back` packed the history.
    GATHERED = "gathered"


@dataclass
class HistoryState:
    """Where the session's history is, and how much of it the laptop has."""

    # Whether it was put among this machine's sessions.
    imported: bool = False
    # Whether it has been taken out of them again, into the handoff's folder.
    moved_out: bool = field(default=False, metadata=stored_as("shelved"))
    # Where it ended at each moment.
    marks: dict[Moment, int] = field(default_factory=dict)
    # The moments after which the model has answered again.
    answered_since: list[Moment] = field(default_factory=list, metadata=stored_as("outgrown"))
    # Other sessions that were begun in the worktrees.
    companions: list[str] = field(default_factory=list)
    # Those of them that `back` has packed.
    gathered: list[str] = field(default_factory=list)
    # Of all these sessions, the one that was worked in last.
    current: str = ""

    @property
    def is_with_agent(self) -> bool:
        """Whether the agent on this machine could resume it."""
        return self.imported and not self.moved_out


class Stopped(StrEnum):
    """What `back` has stopped, and must start again if it fails."""

    NOTHING = ""
    # The agent was open and idle.
    AGENT = "agent"
    # The agent was in the middle of a turn.
    TURN = "turn"


@dataclass
class ReturnState:
    """What `back` has done here."""

    # The newest attempt that has paused the session.
    paused: int = 0
    # The newest attempt that was given up.
    resumed: int = 0
    stopped: Stopped = Stopped.NOTHING
    # The agent's open question, which the pause withdrew.
    question: str = ""


@dataclass(frozen=True)
class UsageLimit:
    """A usage limit that ended a turn."""

    at: float
    # When it ends, or zero if that is not known.
    resets: float
    # Where the history ended then.
    mark: int

    def to_stored(self) -> list[float]:
        """Return the journal's form: a list of the three fields."""
        return [self.at, self.resets, self.mark]

    @classmethod
    def from_stored(cls, stored: list[float]) -> UsageLimit | None:
        """Read the form that `to_stored` returns. An empty list stands for no limit."""
        return cls(stored[0], stored[1], int(stored[2])) if stored else None


@dataclass(frozen=True)
class Outage:
    """Errors that pass, in a row, after each of which the session was made to go on."""

    # When the first came, and the last.
    first: float
    last: float
    tries: int
    # Where the history ended at the last.
    mark: int


@dataclass
class Night:
    """What has happened while the session ran here."""

    # When a launcher last started.
    launched: float = 0.0
    # In which boot of the machine it did.
    boot: str = ""
    # Whether a turn was under way when the launcher last checked.
    working: bool = False
    # Whether the session was then waiting for a usage limit's reset, after which it goes on.
    awaits_reset: bool = False
    outbox: list[Prompt] = field(default_factory=list)
    # The token of each request that has answered a question.
    answers: list[str] = field(default_factory=list)
    last_limit: UsageLimit | None = field(default=None, metadata=stored_as("limit"))
    # The time of each usage limit after which the session was made to go on.
    continued: list[float] = field(default_factory=list)
    outage: Outage | None = None
    # How often the session was made to go on after an error that passes.
    retries: int = 0
    # How often its agent was reopened after a crash.
    crashes: int = 0
    # What handoff adds to the session's log.
    notes: list[LogEntry] = field(default_factory=list)

    @property
    def waiting_prompts(self) -> list[Prompt]:
        """The prompts of the outbox that have neither reached the history nor been given up."""
        return [prompt for prompt in self.outbox if prompt.delivery in (Delivery.QUEUED, Delivery.GIVEN)]


@dataclass
class Claim:
    """Which laptop has taken the handoff over, having no record of its own. Empty if none has."""

    token: str = field(default="", metadata=stored_as("claim"))
    host: str = field(default="", metadata=stored_as("claimed_by"))


@dataclass
class WorkstationRecord:
    """The workstation's record. A tombstone for an id that never arrived has no spec."""

    id: str
    stage: Stage = Stage.ABSENT
    spec: HandoffSpec | None = field(default=None, metadata=stored_as("visit"))
    # Chosen once this machine has been found fit for the session.
    multiplexer: str = ""
    # Why the workstation closed the handoff.
    error: Notice | None = None
    warnings: list[Notice] = field(default_factory=list)
    rescue: Rescue | None = field(default=None, metadata=seldom())

    arrival: Arrival = part(Arrival)
    pane: PaneState = part(PaneState)
    readback: ReadbackState = part(ReadbackState)
    setup: EarlySetup = part(EarlySetup)
    history: HistoryState = part(HistoryState)
    night: Night = part(Night)
    back: ReturnState = part(ReturnState)
    claim: Claim = part(Claim)

    @property
    def was_granted(self) -> bool:
        """Whether the session may ever have run here. Until then, all that is here is a copy."""
        return bool(self.arrival.prompt)

    @property
    def is_standby(self) -> bool:
        """Whether this is a standby that `start` was never run for."""
        return self.spec is not None and self.spec.is_standby and not self.history.imported

    @property
    def is_before_fence(self) -> bool:
        """Whether only what is sent ahead of the laptop's fence has arrived."""
        return self.stage is Stage.RECEIVING and not self.history.imported

    @property
    def can_be_rescued(self) -> bool:
        """Whether this holds a whole copy of a session that the laptop has not granted."""
        return self.stage in (Stage.RECEIVING, Stage.VERIFIED) and self.arrival.copy is not None
