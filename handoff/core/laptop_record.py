"""The laptop's record of a handoff, in parts that follow its course.

Only the laptop's journal changes a stored record, and states.py has the rules for its phase.
"""

from __future__ import annotations

import os
from dataclasses import dataclass, field

from handoff.core import lid
from handoff.core.codec import part, seldom, stored_as
from handoff.core.errors import Notice
from handoff.core.phases import Pending, Phase
from handoff.core.records import DEFAULT_PROMPT, HandoffSpec, Report, Summary
from handoff.core.session import TERMINAL, Session


@dataclass
class StartRequest:
    """What the user asked of `start`."""

    prompt: str = DEFAULT_PROMPT
    # Whether a running tool is ended, and not waited for.
    interrupt: bool = False
    # Whether nobody is watching a terminal, so that the verdict needs a notification.
    announce: bool = False
    # The same for all handoffs that one command began. They share one verdict.
    batch: str = ""
    # Whether the session was made for this handoff, by `handoff new`.
    new: bool = False
    # Whether old commits follow after the verdict, whatever the settings say.
    shallow: bool = False
    # The items of the set-up that the user leaves behind.
    without: list[str] = field(default_factory=list)
    # When the lid closed, if it did so with the handoff on its way. The workstation then finishes alone.
    lid_closed: float = field(default=0.0, metadata=seldom())
    # Whether the lid began it, and no command. It rolls back unless it is granted in time.
    by_lid: bool = field(default=False, metadata=seldom())

    def interrupts(self, now: float) -> bool:
        """Return whether a running tool is to be ended by now."""
        return self.interrupt or 0 < self.lid_closed < now - lid.TOOL_SECONDS

    def is_too_late(self, now: float) -> bool:
        """Return whether the time for a grant is over."""
        return self.by_lid and now > self.lid_closed + lid.GRANT_SECONDS


@dataclass
class StandbyInfo:
    """What is known of a handoff's time on standby."""

    # Whether the handoff began as a standby.
    prepared: bool = False
    # Whether the watcher began it because of the settings, and not `handoff prepare`.
    automatic: bool = False
    # Whether the lid's service began it. It is then automatic too.
    for_lid: bool = field(default=False, metadata=seldom())
    # Whether the user has ended it with `prepare --stop`. The lid then leaves the session alone.
    stopped: bool = field(default=False, metadata=seldom())
    # Whether it ended because the session was idle for too long.
    lapsed: bool = False
    # The id for a second, cold handoff, which is begun if this one fails and its standby may be the cause.
    fallback: str = ""


@dataclass(frozen=True)
class RefusedLimit:
    """A limit on the agent that cannot hold on the workstation."""

    name: str
    # A hash of its content, so that the user's waiver lasts only until that changes.
    digest: str
    # Each line of it that looks like a secret, as FILE:LINE.
    secrets: list[str]

    def to_stored(self) -> list[str]:
        """Return the journal's form: the name, the digest, and then the secrets."""
        return [self.name, self.digest, *self.secrets]

    @classmethod
    def from_stored(cls, stored: list[str]) -> RefusedLimit:
        """Read the form that `to_stored` returns."""
        return cls(stored[0], stored[1], stored[2:])


@dataclass
class RemotePaths:
    """Where the session is on the workstation."""

    cwd: str | None = None
    # The folder of the agent's memory.
    memory: str = field(default="", metadata=stored_as("far_memory"))


@dataclass
class StoppedTurn:
    """What the fence interrupted on the laptop."""

    # If a turn was under way: where the history ended then. A rollback continues that turn.
    mark: int | None = field(default=None, metadata=stored_as("turn_mark"))
    # Whether `--now` ended a running tool. The model may answer that as if its work were done.
    tool_interrupted: bool = False
    # The agent's open question, which the fence withdrew.
    question: str = field(default="", metadata=stored_as("withdrawn_question"))


@dataclass
class KeptFlags:
    """The flags that the session is resumed with on the laptop."""

    words: list[str] = field(default_factory=list)
    # The names of those that it had, and that are left out because of a secret.
    left_out: list[str] = field(default_factory=list)


@dataclass
class Sent:
    """What was sent to the workstation after the fence."""

    # The number of the shipment that holds the history.
    shipment: int = 0
    # Where the history ended on the laptop.
    mark: int = 0
    # What the agent is told on arrival.
    note: str = ""
    # The new path for each path that the history may name.
    moves: dict[str, str] = field(default_factory=dict)
    # The Alis Build operations that the session had not seen finish.
    operations: list[str] = field(default_factory=list)
    # The ignored files that travelled.
    included: list[str] = field(default_factory=list)
    # Whether old commits have yet to follow.
    owes_commits: bool = False
    # By place: the inode of the checkout's folder, which stays the same if the user moves that.
    inodes: dict[str, int] = field(default_factory=dict)
    # Those of the laptop's command line. They are not sent.
    flags: KeptFlags = field(default_factory=KeptFlags)


@dataclass
class LastReport:
    """The workstation's newest answer."""

    report: Report | None = None
    time: float = field(default=0.0, metadata=stored_as("reported"))
    # Seconds from `start` to the verdict.
    took: float = 0.0


@dataclass
class Fetched:
    """What the workstation said about the work that it packed for the way home."""

    # Its folder of stored tool output.
    outputs: str = field(default="", metadata=stored_as("far_outputs"))
    # Where each worktree was there, by place.
    paths: dict[str, str] = field(default_factory=dict, metadata=stored_as("far_paths"))
    # The command there that packs what did not travel. Empty if everything did.
    leftovers_command: list[str] = field(default_factory=list, metadata=stored_as("leftovers"))
    # Further sessions that came back with this one.
    companions: list[str] = field(default_factory=list)
    # Of all those sessions, the one that was worked in last.
    current: str = ""
    # The agent's open question, which `back` withdrew.
    question: str = ""
    summary: Summary | None = None


@dataclass
class ReturnResult:
    """Where the work landed on the laptop."""

    session: str
    cwd: str
    # Whether the history gets a new id, because the old one is still in use here.
    forked: bool
    # The command that resumes the session. Empty until its history is restored.
    resume: str = ""
    # Why the checkouts were left alone. Empty if the work was applied in place.
    overlaps: list[str] = field(default_factory=list)
    # What was kept and where, or how to merge.
    advice: list[str] = field(default_factory=list)
    # Further sessions that came back with it.
    others: list[str] = field(default_factory=list)
    # Whether the session has since been moved from beside the checkouts into them.
    rejoined: bool = False
    # The link that opens the session in its editor or app, if that has links.
    link: str | None = None


@dataclass
class Return:
    """How far `back` has come."""

    # Counts the tries, so that the workstation can tell a late request from a new one.
    attempt: int = 0
    # Whether the handoff had ended before its work was fetched.
    rescued: bool = False
    # Whether a running tool is ended, and not waited for.
    interrupt: bool = field(default=False, metadata=stored_as("back_interrupt"))
    fetched: Fetched = part(Fetched)
    result: ReturnResult | None = field(default=None, metadata=stored_as("homecoming"))


@dataclass
class Takeover:
    """How this laptop took over a handoff of which only the workstation had a record. Empty if it did not."""

    # The random token by which the workstation knows this laptop's requests.
    claim: str = ""
    # Whether another laptop sent the session.
    foreign: bool = False


@dataclass
class Handoff:
    """The laptop's record."""

    spec: HandoffSpec = field(metadata=stored_as("visit"))
    workstation: str
    # The session's folder on the laptop.
    source_cwd: str
    # The variables that select the agent's home.
    environment: dict[str, str] = field(default_factory=dict)
    created: float = 0.0
    # The editor or app that the session left, in which it is opened again.
    host: str = TERMINAL

    phase: Phase = Phase.PREPARING
    pending: Pending | None = field(default=None, metadata=stored_as("owes"))
    # Whether the workstation may hold something of this handoff.
    contacted: bool = False
    # When the user last ran a command for which the worker may wake the workstation. Zero once a worker has seen it.
    wake_allowed_at: float = 0.0
    # Whether the session may ever have run there.
    granted: bool = False
    at_rest_since: float = field(default=0.0, metadata=stored_as("rested"))
    # Why the handoff failed.
    error: Notice | None = None
    # Why the last `back` failed, or why a step that can only go forward is stuck.
    obstacle: Notice | None = field(default=None, metadata=stored_as("setback"))
    warnings: list[Notice] = field(default_factory=list)
    refused: list[RefusedLimit] = field(default_factory=list)

    request: StartRequest = part(StartRequest)
    standby: StandbyInfo = part(StandbyInfo)
    remote: RemotePaths = part(RemotePaths)
    turn: StoppedTurn = part(StoppedTurn)
    sent: Sent = part(Sent)
    last_report: LastReport = part(LastReport)
    back: Return = part(Return)
    takeover: Takeover = part(Takeover)
    # The session's new id on the workstation, if `rescue` there has gone on from the standby.
    rescued_as: str = field(default="", metadata=seldom())
    # For a pull: the session as the workstation has it. None for a session that left from here.
    pulled: Session | None = None
    # For a pull, by place: the newest of the session's commits that the laptop had already.
    common_commits: dict[str, list[str]] = field(default_factory=dict)

    @property
    def id(self) -> str:
        """The handoff's id, which is the same on both machines."""
        return self.spec.id

    @property
    def is_pull(self) -> bool:
        """Whether the session began on the workstation, so that the handoff only has a way home."""
        return self.pulled is not None

    @property
    def session_there(self) -> str:
        """The session's id on the workstation."""
        return self.rescued_as or self.spec.session

    @property
    def fences_here(self) -> bool:
        """Whether the laptop's own history of the session is this handoff's to fence and to replace."""
        return not (self.back.rescued or self.is_pull)

    @property
    def report(self) -> Report | None:
        """The workstation's newest report, if it has given one."""
        return self.last_report.report

    @property
    def step(self) -> tuple[Phase, int]:
        """What tells one step of the worker from every other: the phase, and the attempt of `back`."""
        return self.phase, self.back.attempt

    def place_below(self, root: str) -> None:
        """Work out the paths on the workstation from the handoff's folder there."""
        self.remote.cwd = os.path.normpath(f"{root}/{self.spec.cwd_place}")
        for tree in self.spec.worktrees:
            tree.path = f"{root}/{tree.place}"

    def warn(self, *notices: Notice) -> None:
        """Add warnings. Each replaces an earlier one with the same code."""
        self.warnings = list({notice.code: notice for notice in (*self.warnings, *notices)}.values())

    def withdraw_warning(self, code: str) -> None:
        """Take out the warnings with this code."""
        self.warnings = [notice for notice in self.warnings if notice.code != code]
