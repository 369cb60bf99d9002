"""What the laptop may ask of the workstation. Every request can be repeated.

Both ends always run the same build, so these are no stored format, except `Gathered` and `PackedOwn`.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Generic, Protocol, TypeVar, get_args

from handoff.core.conversation import LogEntry, Prompt
from handoff.core.errors import Notice
from handoff.core.overlay import Manifest
from handoff.core.pull import OwnSession
from handoff.core.readback import Readback
from handoff.core.records import HandoffSpec, Report, StandbyCopy, Summary
from handoff.core.session import Profile, Session, SessionState

R = TypeVar("R")


# A handoff's folders of shipments have the same names on both machines.
OUT = "out"
# The old commits that follow after the verdict.
OLDER = "older"
# The work of a session that began on the workstation.
PULL = "pull"


def back_folder(attempt: int) -> str:
    """Return the name of the folder of shipments for an attempt of `back`."""
    return f"back-{attempt}"


class Request(Generic[R]):
    """A request whose reply has the type `R`."""

    @classmethod
    def reply_type(cls) -> Any:
        """Return the `R` that the request's class names."""
        return get_args(cls.__orig_bases__[0])[0]  # type: ignore[attr-defined]


class Endpoint(Protocol):
    """What answers requests: a workstation over SSH, or this machine itself."""

    def call(self, request: Request[R], body: bytes = b"") -> R:
        """Return the reply to a request. `body` is the bytes that follow it."""


@dataclass
class InstallProblem:
    """Why an agent's bridge could not be installed in full."""

    notice: Notice
    # For each read-only file: what the user must add to it.
    additions: dict[str, str] = field(default_factory=dict)


@dataclass
class AgentFacts:
    """How one agent stands on a machine."""

    name: str
    label: str
    version: str
    bridge: bool
    # None if it was not asked.
    signed_in: bool | None
    # Why the bridge cannot run.
    fault: str = ""
    # Whether a running process has the bridge.
    loaded: bool = False
    # The pids of those that run without it.
    unbridged: list[int] = field(default_factory=list)
    # The pids of those that run with an older one.
    outdated: list[int] = field(default_factory=list)
    # What to do, if it seems signed out while a Mac's Keychain is locked.
    keychain_fix: str = ""


@dataclass
class Facts:
    """How one machine stands, for `enroll` and `doctor`."""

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


@dataclass
class BeginSurvey(Request[None]):
    """Begin to ask the agents what the `Survey` of `doctor` will say of them. That goes on after a logout."""


@dataclass
class Survey(Request[Facts]):
    """Describe the machine, and for `enroll` install the bridges first."""

    multiplexer: str
    asked_by: str
    install_bridges: bool = False
    # With `install_bridges`: whether to install the service that reopens sessions after a reboot, or remove it.
    reopen_at_boot: bool = False


@dataclass
class RepoHint:
    """A description of one repo, by which the workstation finds git objects that it already has."""

    place: str
    source: str
    below_home: str
    object_format: str
    commits: list[str]
    # The address of its origin, without any sign-in.
    origin: str = ""


@dataclass
class Admitted:
    """What the workstation has of a handoff so far."""

    # The folder of its worktrees.
    root: str
    # By place: commits that need not be sent.
    have: dict[str, list[str]]
    # The size of each file of the shipments.
    held: dict[str, int]
    # The number of the newest shipment that is written to the worktrees, or zero.
    unpacked: int
    free_bytes: int
    # The folder of its overlay.
    overlay: str
    # Whether an open connection keeps the machine's provider from stopping it.
    is_cloud: bool = False


@dataclass
class Admit(Request[Admitted]):
    """Record the handoff, check that the machine is fit for it, and make its repos."""

    spec: HandoffSpec
    repos: list[RepoHint]
    # The laptop's time, for checking the workstation's clock. Zero if the session is not adding to its history.
    time: float


@dataclass
class OpenPane(Request[None]):
    """Start the launcher, which warms the agent up and waits for the grant."""

    spec: HandoffSpec


@dataclass
class OverlayCheck:
    """The programs that the workstation lacks, the hashes that it holds, and the items that it has of its own."""

    missing: list[str]
    held: list[str]
    installed: list[str]


@dataclass
class CheckOverlay(Request[OverlayCheck]):
    """Say what of a set-up the workstation has already. Nothing is changed."""

    agent: str
    needs: list[str]
    hashes: list[str]
    # As in a manifest. A file of the workstation's own copy of these counts as held.
    large: dict[str, str] = field(default_factory=dict)


@dataclass
class PutOverlay(Request[bool]):
    """Take a set-up. The files that the workstation lacks follow the request, end to end.

    The reply is False if a file that it had for `CheckOverlay` has since been freed or changed.
    """

    spec: HandoffSpec
    # None while more files are to come.
    manifest: Manifest | None
    sizes: list[int]


@dataclass
class Held(Request[dict[str, int]]):
    """Give the size of each file in a folder of shipments."""

    id: str
    folder: str


@dataclass
class Put(Request[None]):
    """Write the bytes that follow the request to a file in a folder of shipments."""

    id: str
    folder: str
    name: str
    offset: int


@dataclass
class Unpack(Request[str]):
    """Write a shipment and verify it. The last one holds the history, and comes with the final profile.

    The reply is the folder of stored tool output, if there is one.
    """

    id: str
    shipment: int
    profile: Profile | None = None


@dataclass
class Ready(Request[Readback]):
    """Wait until the pane has outlived its login, and its agent could start and has said afresh what it loads."""

    id: str


@dataclass
class Inspect(Request[list[Notice]]):
    """List what will not work on the workstation once the laptop is gone."""

    id: str
    filters: list[str]
    local_services: dict[str, int]
    # The places of the repos whose commits are signed on the laptop.
    signed: list[str] = field(default_factory=list)
    # The places of the jj repos.
    jj: list[str] = field(default_factory=list)


@dataclass
class Launch(Request[Report]):
    """Hand over the grant. The reply waits a moment for a report that differs from `known`."""

    id: str
    shipment: int
    prompt: str
    note: str
    moves: dict[str, str]
    known: Report | None = None
    # Whether the lid is shut. With nothing `known`, the reply then comes at once.
    is_alone: bool = False


@dataclass
class Observe(Request[dict[str, Report]]):
    """Report on each of these handoffs."""

    ids: list[str]


@dataclass
class Revoke(Request[None]):
    """End the handoff. The reply comes only when the tombstone is written and the agent's processes are gone."""

    id: str
    claim: str


@dataclass
class Pause(Request[SessionState | None]):
    """Fence the session there. The reply is what it is still doing, or None once it has stopped."""

    id: str
    attempt: int
    interrupt: bool
    waited: float
    claim: str


@dataclass
class Resume(Request[None]):
    """Give up an attempt of `back`, and let the session go on."""

    id: str
    attempt: int
    claim: str


@dataclass
class Gathered:
    """What the workstation has packed for the way home."""

    # The size of each file of the shipment.
    files: dict[str, int]
    # The folder of stored tool output.
    outputs: str
    # Further sessions that come back too.
    companions: list[str]
    # Of all the sessions, the one that was worked in last.
    current: str
    # The agent's question that was open.
    question: str
    # The files that stay.
    leftovers: list[str]
    # The command there that writes those out as an archive.
    packing: list[str]
    # By place: where each worktree is.
    paths: dict[str, str]
    summary: Summary = field(default_factory=Summary)
    # Prompts that never reached the session.
    unsent: list[str] = field(default_factory=list)
    # By place: the files that `send --file` has put there. The laptop may have missed the reply.
    given: dict[str, dict[str, str]] = field(default_factory=dict)


@dataclass
class Gather(Request[Gathered]):
    """Pack the work for the way home."""

    id: str
    attempt: int
    have: dict[str, list[str]]
    claim: str


@dataclass
class Get(Request[None]):
    """Read a chunk of a file in a folder of shipments. The bytes follow the reply."""

    id: str
    folder: str
    name: str
    offset: int


@dataclass
class Attach(Request[list[str]]):
    """Reopen the pane if need be. The reply is the command that shows it."""

    id: str


@dataclass
class GcItem:
    """Something that `gc` frees or keeps."""

    what: str
    size: int
    # Why it stays; empty if it goes.
    kept: str = ""
    id: str = ""
    # The work in it that the laptop lacks.
    only_there: list[str] = field(default_factory=list)


@dataclass
class Collect(Request[list[GcItem]]):
    """Free what finished handoffs have left, except work that exists only there."""

    # For each handoff that is over: the attempt that brought its work home, or zero.
    over: dict[str, int]
    dry_run: bool
    # The id of the only handoff to consider.
    only: str = ""
    # Whether to delete it with whatever exists only there.
    force: bool = False


@dataclass
class BeginProbe(Request[None]):
    """Start a process that is to outlive this login."""


@dataclass
class AwaitProbe(Request[bool]):
    """Say whether that process has outlived its login."""


@dataclass
class Wakefulness:
    """Whether a machine would stay up for a session."""

    # What would put it to sleep or stop it, if nothing held it awake.
    timers: list[str]
    problem: Notice | None
    until: float


@dataclass
class TryHolds(Request[Wakefulness]):
    """Hold the machine awake for a moment, as a session would, and say whether that is enough."""

    keep_awake: str
    stops_at: str


@dataclass
class HostedSummary:
    """A handoff as the workstation knows it."""

    spec: HandoffSpec
    report: Report


@dataclass
class ListHosted(Request[list[HostedSummary]]):
    """List the handoffs that run there, and those in `also` at any stage. Leave out those in `known`."""

    known: list[str]
    also: list[str]


@dataclass
class TakenOver:
    """What a laptop needs to make its own record of a handoff."""

    root: str
    granted: bool
    attempt: int
    shipment: int
    mark: int
    moves: dict[str, str]
    sent: dict[str, int]


@dataclass
class TakeOver(Request[TakenOver]):
    """From now on, obey only the laptop with this claim."""

    id: str
    claim: str
    host: str


@dataclass
class LogPage:
    """A part of a session's conversation."""

    entries: list[LogEntry]
    # By session: a mark in its history, and how many entries after that have been given.
    cursor: dict[str, list[int]]
    more: bool
    over: bool


@dataclass
class ReadLog(Request[LogPage]):
    """Read the conversation from the cursor on, or with an empty cursor since the handoff."""

    id: str
    cursor: dict[str, list[int]]


@dataclass
class Diff(Request[str]):
    """Show the changes since the handoff: as a patch, or given a width as a count for each file."""

    id: str
    stat_width: int = 0
    # If any are given, only these places count, and what lies below them. They may have git's wildcards.
    paths: list[str] = field(default_factory=list)


@dataclass
class Send(Request[Prompt]):
    """Put the prompt in the outbox, unless it is there. The reply waits a moment for it to arrive."""

    id: str
    prompt: Prompt
    claim: str


@dataclass
class Given:
    """Where a file has been put."""

    # As the agent finds it from its folder.
    path: str
    # Whether that is its own place in a checkout, and not the inbox.
    is_in_place: bool


@dataclass
class GiveFile(Request[Given]):
    """Put the bytes that follow the request at this name in the checkout at `place`, or with no place in the inbox.

    They also go to the inbox if the session has changed that file.
    """

    id: str
    place: str | None
    name: str
    # Its mode and hash.
    file: str
    claim: str


@dataclass
class AnswerQuestion(Request[None]):
    """Answer the agent's open question. `token` tells a repeated request from a second answer."""

    id: str
    question: str
    yes: bool
    token: str
    claim: str


@dataclass
class Previewed:
    """What was packed for a dry run, and into which folder of shipments."""

    folder: str
    files: dict[str, int]
    summary: Summary
    # As in `Gathered`.
    given: dict[str, dict[str, str]]


@dataclass
class Preview(Request[Previewed]):
    """Pack the checkouts as they are now, while the session goes on."""

    id: str
    have: dict[str, list[str]]


@dataclass
class Uninstall(Request[list[GcItem]]):
    """Free what `Collect` would, and then take out handoff itself if nothing else needs it."""

    over: dict[str, int]


@dataclass
class Renew(Request[bool]):
    """Keep a standby, with the spec as it is now. The reply says whether its agent is ready."""

    spec: HandoffSpec
    # The files of its history that were sent ahead and are still wanted.
    ahead: list[str]
    # None leaves the workstation's record of its copy as it is.
    copy: StandbyCopy | None = None


@dataclass
class Rescue(Request[Report]):
    """Go on from a standby's copy, as a new session. Only a command on the workstation asks this."""

    id: str
    prompt: str


@dataclass
class Rescued:
    """What the laptop must know of a handoff that `rescue` has gone on with."""

    session: str
    # As in `TakenOver`.
    root: str
    shipment: int
    mark: int
    moves: dict[str, str]
    report: Report


@dataclass
class DescribeRescue(Request[Rescued]):
    """Say what `rescue` has done with a handoff."""

    id: str


@dataclass
class Deepen(Request[dict[str, list[str]]]):
    """Wait for what the workstation fetches from origins, and add the older commits that the laptop has sent.

    The reply has each place that still lacks some, with the commits that need not be sent.
    """

    id: str


@dataclass
class OwnListing:
    """The workstation's own sessions, and its home folder."""

    sessions: list[Session]
    home: str


@dataclass
class ListOwn(Request[OwnListing]):
    """List the workstation's own recent sessions, without those that a laptop has sent."""

    limit: int


@dataclass
class DescribeOwn(Request[OwnSession]):
    """Find one of the workstation's own sessions by a user's words, and check that it could be pulled."""

    words: str


@dataclass
class FenceOwn(Request[SessionState | None]):
    """Fence a session for a pull. The reply is what it is still doing, or None once it has stopped."""

    id: str
    session: Session
    laptop: str
    interrupt: bool
    waited: float


@dataclass
class PackedOwn:
    """What the workstation has packed for a pull."""

    gathered: Gathered
    # By place: the tracked files that git finds edited. Any other differs from the index only through a filter.
    modified: dict[str, list[str]]
    # The session's background jobs and queued prompts, which stay.
    jobs: list[str]
    # The files that git encrypts and that have uncommitted edits, which stay.
    encrypted: list[str]


@dataclass
class PackOwn(Request[PackedOwn]):
    """Pack the stopped session's history and work."""

    id: str
    # By place: commits that the laptop has.
    have: dict[str, list[str]]
    # The laptop's umask. No file arrives with a permission that it would withhold.
    umask: int


@dataclass
class Release(Request[None]):
    """Give the session up to the laptop, which has verified its copy."""

    id: str


@dataclass
class Keep(Request[bool]):
    """Call a pull off, and free the session there. The reply says whether its turn stays stopped."""

    id: str
