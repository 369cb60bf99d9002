"""What the laptop may ask of the workstation. Every request can be repeated.

Both ends always run the same build, so these are no stored format, except `Gathered`. They go without `==` and `repr`,
which would take most of the time that this module needs to load.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar, get_args

from handoff.core.conversation import LogEntry, Prompt
from handoff.core.errors import Notice
from handoff.core.overlay import Manifest
from handoff.core.readback import Readback
from handoff.core.records import HandoffSpec, Report, Summary
from handoff.core.session import Profile, SessionState

R = TypeVar("R")


class Request(Generic[R]):
    @classmethod
    def reply_type(cls) -> Any:
        return get_args(cls.__orig_bases__[0])[0]  # type: ignore[attr-defined]


@dataclass(eq=False, repr=False)
class InstallProblem:
    """Why an agent's bridge could not be installed in full."""

    notice: Notice
    # By read-only file: what the user must add to it.
    additions: dict[str, str] = field(default_factory=dict)


@dataclass(eq=False, repr=False)
class AgentFacts:
    name: str
    label: str
    version: str
    bridge: bool
    # None if it was not asked.
    signed_in: bool | None
    # Why the bridge cannot run.
    fault: str = ""
    # Whether a running process has the bridge; those with none, and with an older one.
    loaded: bool = False
    unbridged: list[int] = field(default_factory=list)
    outdated: list[int] = field(default_factory=list)


@dataclass(eq=False, repr=False)
class Facts:
    """One machine, for `enroll` and `doctor`."""

    identity: str
    build: str
    system: str
    git: str
    agents: list[AgentFacts]
    multiplexer: str
    multiplexer_problem: Notice | None
    logout_problem: Notice | None
    free_bytes: int
    time: float
    has_service: bool = False
    service_problem: Notice | None = None
    # By the agent's label.
    install_problems: dict[str, InstallProblem] = field(default_factory=dict)


@dataclass(eq=False, repr=False)
class Survey(Request[Facts]):
    multiplexer: str
    asked_by: str
    install_bridges: bool = False
    # With the bridges: whether it is to have the service that reopens sessions after a reboot.
    reopen_at_boot: bool = False


@dataclass(eq=False, repr=False)
class RepoHint:
    """Enough for the workstation to find objects that it already has."""

    place: str
    source: str
    below_home: str
    object_format: str
    commits: list[str]


@dataclass(eq=False, repr=False)
class Admitted:
    root: str
    have: dict[str, list[str]]
    held: dict[str, int]
    free_bytes: int
    overlay: str


@dataclass(eq=False, repr=False)
class Admit(Request[Admitted]):
    spec: HandoffSpec
    repos: list[RepoHint]
    # The laptop's clock, if the session may still add to its history; else 0.
    time: float


@dataclass(eq=False, repr=False)
class OpenPane(Request[None]):
    """Start the launcher, which warms the agent up and waits for the grant."""

    spec: HandoffSpec


@dataclass(eq=False, repr=False)
class OverlayCheck:
    missing: list[str]
    held: list[str]
    installed: list[str]


@dataclass(eq=False, repr=False)
class CheckOverlay(Request[OverlayCheck]):
    """Which of these programs the workstation lacks, which bytes it has, and its own MCP servers and packages."""

    agent: str
    needs: list[str]
    hashes: list[str]


@dataclass(eq=False, repr=False)
class PutOverlay(Request[None]):
    """The files that the workstation lacks follow the request, end to end."""

    spec: HandoffSpec
    manifest: Manifest
    sizes: list[int]


@dataclass(eq=False, repr=False)
class Held(Request[dict[str, int]]):
    """How much of each file has arrived. `older` is the folder of the commits that follow the verdict."""

    id: str
    older: bool = False


@dataclass(eq=False, repr=False)
class Put(Request[None]):
    """The bytes follow the request."""

    id: str
    name: str
    offset: int
    older: bool = False


@dataclass(eq=False, repr=False)
class Unpack(Request[str]):
    """Write a shipment and verify it. The last one holds the history, and comes with the final profile.

    Gives the folder of stored tool output, if there is one.
    """

    id: str
    shipment: int
    profile: Profile | None = None


@dataclass(eq=False, repr=False)
class Ready(Request[Readback]):
    """Wait until the agent could start, and has said afresh what it loads with the overlay as it now is."""

    id: str
    # Whether a fence might cut a turn short.
    busy: bool


@dataclass(eq=False, repr=False)
class Inspect(Request[list[Notice]]):
    """Warn of what will not work there."""

    id: str
    filters: list[str]
    local_services: dict[str, int]
    # The places of the repos whose commits are signed on the laptop.
    signed: list[str] = field(default_factory=list)


@dataclass(eq=False, repr=False)
class Launch(Request[Report]):
    """Hand over the grant. The reply waits a moment for a report that differs from `known`."""

    id: str
    shipment: int
    prompt: str
    note: str
    moves: dict[str, str]
    known: Report | None = None


@dataclass(eq=False, repr=False)
class Observe(Request[dict[str, Report]]):
    ids: list[str]


@dataclass(eq=False, repr=False)
class Revoke(Request[None]):
    """Answered only when the tombstone is written and the agent's processes are gone."""

    id: str
    claim: str


@dataclass(eq=False, repr=False)
class Pause(Request[SessionState | None]):
    """Fence the session there. Gives what it is still doing, or None once it has stopped."""

    id: str
    attempt: int
    interrupt: bool
    waited: float
    claim: str


@dataclass(eq=False, repr=False)
class Resume(Request[None]):
    id: str
    attempt: int
    claim: str


@dataclass(eq=False, repr=False)
class Gathered:
    files: dict[str, int]
    outputs: str
    companions: list[str]
    current: str
    question: str
    # What stays, and the command there that writes it all out as an archive.
    leftovers: list[str]
    packing: list[str]
    # By place: where each worktree is.
    paths: dict[str, str]
    summary: Summary = field(default_factory=Summary)
    # Prompts that never reached the session.
    unsent: list[str] = field(default_factory=list)


@dataclass(eq=False, repr=False)
class Gather(Request[Gathered]):
    """Pack the work for the way home."""

    id: str
    attempt: int
    have: dict[str, list[str]]
    claim: str


@dataclass(eq=False, repr=False)
class Get(Request[None]):
    """The bytes follow the reply. Attempt 0 stands for what the laptop sent, and one below for a preview."""

    id: str
    attempt: int
    name: str
    offset: int


@dataclass(eq=False, repr=False)
class Attach(Request[list[str]]):
    """Reopen the pane if need be, and give the command that shows it."""

    id: str


@dataclass(eq=False, repr=False)
class GcItem:
    what: str
    size: int
    # Why it stays; empty if it goes.
    kept: str = ""
    id: str = ""
    only_there: list[str] = field(default_factory=list)


@dataclass(eq=False, repr=False)
class Collect(Request[list[GcItem]]):
    """`over` gives, for each handoff that is over, the attempt that brought its work home, or 0."""

    over: dict[str, int]
    dry_run: bool
    # Only this handoff, and whether to delete it with whatever exists only there.
    only: str = ""
    force: bool = False


@dataclass(eq=False, repr=False)
class BeginProbe(Request[None]):
    """Start a process that is to outlive this login."""


@dataclass(eq=False, repr=False)
class AwaitProbe(Request[bool]):
    """Whether it did."""


@dataclass(eq=False, repr=False)
class HostedSummary:
    spec: HandoffSpec
    report: Report


@dataclass(eq=False, repr=False)
class ListHosted(Request[list[HostedSummary]]):
    """The handoffs that run there, and those in `also` whatever has become of them, less those `known`."""

    known: list[str]
    also: list[str]


@dataclass(eq=False, repr=False)
class TakenOver:
    root: str
    granted: bool
    attempt: int
    shipment: int
    mark: int
    moves: dict[str, str]
    sent: dict[str, int]


@dataclass(eq=False, repr=False)
class TakeOver(Request[TakenOver]):
    id: str
    claim: str
    host: str


@dataclass(eq=False, repr=False)
class LogPage:
    entries: list[LogEntry]
    # By session: a mark in its history, and how many entries after that have been given.
    cursor: dict[str, list[int]]
    more: bool
    over: bool


@dataclass(eq=False, repr=False)
class ReadLog(Request[LogPage]):
    """The conversation from the cursor on, or with an empty one since the handoff."""

    id: str
    cursor: dict[str, list[int]]


@dataclass(eq=False, repr=False)
class Diff(Request[str]):
    """A patch, or with a width the count of changes for each file."""

    id: str
    stat_width: int = 0


@dataclass(eq=False, repr=False)
class Send(Request[Prompt]):
    """Put the prompt in the outbox, unless it is there. The reply waits a moment for it to arrive."""

    id: str
    prompt: Prompt
    claim: str


@dataclass(eq=False, repr=False)
class AnswerQuestion(Request[None]):
    """`token` tells a repeated request from a second answer."""

    id: str
    question: str
    yes: bool
    token: str
    claim: str


@dataclass(eq=False, repr=False)
class Previewed:
    attempt: int
    files: dict[str, int]
    summary: Summary


@dataclass(eq=False, repr=False)
class Preview(Request[Previewed]):
    """Pack the checkouts as they are now, while the session goes on."""

    id: str
    have: dict[str, list[str]]


@dataclass(eq=False, repr=False)
class Uninstall(Request[list[GcItem]]):
    """Free what `Collect` would, and then take out handoff itself if nothing else needs it."""

    over: dict[str, int]


@dataclass(eq=False, repr=False)
class Renew(Request[bool]):
    """Keep a standby, with the spec as it is now and only these files of its history. True if its agent is ready."""

    spec: HandoffSpec
    ahead: list[str]


@dataclass(eq=False, repr=False)
class Deepen(Request[bool]):
    """Add the older commits to their repos. False if they have not all arrived."""

    id: str
