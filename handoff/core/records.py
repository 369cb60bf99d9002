"""What each machine's journal holds about a handoff."""

from __future__ import annotations

from dataclasses import dataclass, field

from handoff.core.codec import stored_as
from handoff.core.conversation import LogEntry, Prompt, Question
from handoff.core.errors import Failure, Notice
from handoff.core.groups import Group
from handoff.core.readback import Readback
from handoff.core.session import Profile, SessionState
from handoff.core.states import Pending, Phase, Stage

DEFAULT_PROMPT = "Continue where you left off."
MAX_PROMPT_BYTES = 100_000


def require_prompt(text: str) -> None:
    if len(text.encode(errors="replace")) > MAX_PROMPT_BYTES:
        raise Failure("bad_prompt", "The prompt is longer than 100 kB.", "Shorten it, or put it in a file in the repo.")
    if not text.strip():
        raise Failure("bad_prompt", "The prompt is empty.", "Say what the agent should do.")


@dataclass
class Worktree:
    role: str
    source: str
    # Its position among the handoff's worktrees, the same on both machines.
    place: str
    setup: str = ""
    path: str | None = None


@dataclass
class HandoffSpec:
    """All that the workstation is told about a session before its files arrive."""

    id: str
    epoch: int
    agent: str
    session: str
    title: str
    group: Group
    worktrees: list[Worktree]
    cwd_place: str
    profile: Profile = field(default_factory=Profile)
    multiplexer: str = "auto"
    notify: str = ""
    deadline: float = 120.0
    # The laptop's host name.
    sender: str = ""
    # Whether its logins share one connection, so that the end of one is no logout.
    shared_login: bool = False
    continue_after_limit: bool = False
    # While it is on standby: how long the workstation keeps it with no word from the laptop.
    standby: float = 0.0

    @property
    def source_cwd(self) -> str:
        """The session's folder on the laptop."""
        around = [tree for tree in self.worktrees if f"{self.cwd_place}/".startswith(f"{tree.place}/")]
        tree = max(around, key=lambda tree: tree.place)
        return tree.source + self.cwd_place.removeprefix(tree.place)


@dataclass
class Report:
    """The workstation's account of a handoff."""

    stage: Stage
    alive: bool = False
    outlived_login: bool = False
    state: SessionState = field(default_factory=SessionState, metadata=stored_as("pulse"))
    step: str = ""
    error: Notice | None = None
    quiet_for: float = 0.0
    lasted: float = 0.0
    said: str = ""
    commits: int = 0
    files_changed: int = 0
    claim: str = ""
    claimed_by: str = ""
    warnings: list[Notice] = field(default_factory=list)
    question: Question | None = None
    # When a usage limit ends, if that is known, and how often the session was made to go on after one.
    resets: float = 0.0
    continued: int = 0
    queued: int = 0
    queued_behind: str = ""
    ports: list[int] = field(default_factory=list)
    # Whether the machine has restarted since the agent last ran.
    restarted: bool = False


@dataclass
class Summary:
    """What a session did on the workstation."""

    # A line for each commit, oldest first.
    commits: list[str] = field(default_factory=list)
    files: list[str] = field(default_factory=list)
    said: str = ""


@dataclass
class Progress:
    """What the worker is doing. It is only shown, so it is kept out of the journal."""

    step: str = ""
    sent: int = 0
    total: int = 0
    # Why the link is down, while the worker tries again.
    trouble: Notice | None = None
    # How the user could shorten the wait.
    advice: Notice | None = None
    # Of a standby: when it was last found level, and whether the session has gone on since.
    level: float = 0.0
    behind: bool = False


@dataclass
class ReturnResult:
    """Where the work landed on the laptop."""

    session: str
    cwd: str
    # Whether the history gets a new id, because the old one is still in use here.
    forked: bool
    resume: str = ""
    # Why the checkouts were left alone; empty if the work was applied in place.
    overlaps: list[str] = field(default_factory=list)
    advice: list[str] = field(default_factory=list)
    # Further sessions that came back with it.
    others: list[str] = field(default_factory=list)
    # Whether the session has since been moved from beside the checkouts into them.
    rejoined: bool = False


@dataclass
class Handoff:
    """The laptop's record."""

    spec: HandoffSpec = field(metadata=stored_as("visit"))
    workstation: str
    source_cwd: str
    environment: dict[str, str] = field(default_factory=dict)
    prompt: str = DEFAULT_PROMPT
    interrupt: bool = False
    # Whether nobody is watching a terminal, and the handoffs that share one verdict with this one.
    announce: bool = False
    batch: str = ""
    created: float = 0.0
    # Whether the session was made for it, by `handoff new`.
    new: bool = False
    # Whether it began as a standby, whether nobody asked for that, and whether it ended for want of use.
    prepared: bool = False
    automatic: bool = False
    lapsed: bool = False
    # The id of the handoff that begins afresh if this one fails for having been prepared.
    fallback: str = ""
    # Whether old commits may follow the verdict, and whether some have yet to.
    shallow: bool = False
    owes_commits: bool = False
    phase: Phase = Phase.PREPARING
    pending: Pending | None = field(default=None, metadata=stored_as("owes"))
    contacted: bool = False
    granted: bool = False
    # Counts the tries of `back`, so that the workstation can tell a late request from a new one.
    attempt: int = 0
    rescued: bool = False
    shipment: int = 0
    cwd: str | None = None
    # What the agent is told on arrival, the paths that changed, and where its history ended here.
    note: str = ""
    moves: dict[str, str] = field(default_factory=dict)
    mark: int = 0
    # If a turn was under way at the fence: where the history ended then. A rollback continues that turn.
    turn_mark: int | None = None
    # Whether `--now` ended a running tool. The model may answer that as if its work were done.
    tool_interrupted: bool = False
    # The workstation's folder of stored tool output, as it was when the work came back.
    far_outputs: str = ""
    # The command there that packs what did not travel.
    leftovers: list[str] = field(default_factory=list)
    # Where each worktree was there, by place.
    far_paths: dict[str, str] = field(default_factory=dict)
    # Further sessions that came back with it, the one of them all that was worked in last, and its open question.
    companions: list[str] = field(default_factory=list)
    current: str = ""
    question: str = ""
    # Set when the handoff was taken over: what proves that to the workstation, and whether another laptop sent it.
    claim: str = ""
    foreign: bool = False
    # When it last came to rest.
    rested: float = 0.0
    # Items of the set-up that the user leaves behind, and each refused limit: its name, digest and lines with secrets.
    without: list[str] = field(default_factory=list)
    refused: list[list[str]] = field(default_factory=list)
    # Where the agent's memory is on the workstation.
    far_memory: str = ""
    operations: list[str] = field(default_factory=list)
    included: list[str] = field(default_factory=list)
    warnings: list[Notice] = field(default_factory=list)
    error: Notice | None = None
    # Why the last `back` failed, or why a step that can only go forward is stuck.
    obstacle: Notice | None = field(default=None, metadata=stored_as("setback"))
    report: Report | None = None
    summary: Summary | None = None
    reported: float = 0.0
    took: float = 0.0
    result: ReturnResult | None = field(default=None, metadata=stored_as("homecoming"))

    @property
    def id(self) -> str:
        return self.spec.id


@dataclass
class WorkstationRecord:
    """The workstation's record. A tombstone for an id that never arrived has no spec."""

    id: str
    stage: Stage = Stage.ABSENT
    spec: HandoffSpec | None = field(default=None, metadata=stored_as("visit"))
    # The newest shipment begun, and the newest that is whole on the disk.
    writing: int = 0
    unpacked: int = 0
    prompt: str = ""
    paused: int = 0
    resumed: int = 0
    multiplexer: str = ""
    ready: bool = False
    # The build that the launcher runs, how often the laptop has asked it to read the set-up back, and its last answer.
    launcher_build: str = ""
    readbacks_asked: int = 0
    readback: Readback = field(default_factory=Readback)
    outlived_login: bool = False
    step: str = ""
    dialog: str = ""
    # The agent's processes, as pid and start time.
    processes: dict[str, str] = field(default_factory=dict)
    error: Notice | None = None
    warnings: list[Notice] = field(default_factory=list)
    # Other sessions in the worktrees, those of them that `back` has packed, and the one of all that was worked in last.
    companions: list[str] = field(default_factory=list)
    gathered: list[str] = field(default_factory=list)
    current: str = ""
    # What `back` has stopped, to go on if it fails: the `agent`, or also its `turn`. And the question that was open.
    stopped: str = ""
    question: str = ""
    # Of the laptop that has taken the handoff over.
    claim: str = ""
    claimed_by: str = ""
    # Whether history was put among this machine's sessions, and whether it has been taken out again.
    imported: bool = False
    shelved: bool = False
    # Where the history ended at the moments "arrived" and "gathered", and which of them it has since gone past.
    marks: dict[str, int] = field(default_factory=dict)
    outgrown: list[str] = field(default_factory=list)
    outbox: list[Prompt] = field(default_factory=list)
    # The requests that have answered a question, and the time of each limit that the session was made to go on after.
    answers: list[str] = field(default_factory=list)
    continued: list[float] = field(default_factory=list)
    # Of the last limit: when it came, when it ends, and where the history ended.
    limit: list[float] = field(default_factory=list)
    # What handoff adds to the log.
    notes: list[LogEntry] = field(default_factory=list)
    # When the launcher last started, in which boot of the machine, and whether a turn was under way at its last look.
    launched: float = 0.0
    boot: str = ""
    working: bool = False
    # Of a standby: when the laptop last spoke of it, and by place what `setup` had to go by when it last ran well.
    renewed: float = 0.0
    set_up: dict[str, str] = field(default_factory=dict)
    # By place: the ignored files that those runs made.
    made_ahead: dict[str, list[str]] = field(default_factory=dict)
