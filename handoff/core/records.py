"""What both machines know of a handoff: its spec, and the workstation's reports.

Each journal's own record is in laptop_record.py and workstation_record.py.
"""

from __future__ import annotations

import os
from dataclasses import dataclass, field

from handoff.core.codec import seldom, stored_as
from handoff.core.conversation import Question
from handoff.core.errors import Failure, Notice
from handoff.core.groups import Group
from handoff.core.phases import Stage
from handoff.core.session import Profile, SessionState

DEFAULT_PROMPT = "Continue where you left off."
MAX_PROMPT_BYTES = 100_000


def new_id() -> str:
    """Return a random id. No letter reads like a digit, and no digit comes first, which would make it a number."""
    letters = "abcdefghjkmnpqrstuvwxyz"
    alphabets = [letters] + [f"{letters}23456789"] * 5
    return "".join(alphabet[byte % len(alphabet)] for alphabet, byte in zip(alphabets, os.urandom(6), strict=True))


def require_prompt(text: str) -> None:
    """Refuse a prompt that is empty or too long."""
    if len(text.encode(errors="replace")) > MAX_PROMPT_BYTES:
        raise Failure("bad_prompt", "The prompt is longer than 100 kB.", "Shorten it, or put it in a file in the repo.")
    if not text.strip():
        raise Failure("bad_prompt", "The prompt is empty.", "Say what the agent should do.")


@dataclass
class Worktree:
    """One checkout that travels with a session."""

    # What it is to the session, such as "build" or "define".
    role: str
    # Its path on the laptop.
    source: str
    # Its position among the handoff's worktrees, the same on both machines.
    place: str
    # The user's command that installs its dependencies on the workstation.
    setup: str = ""
    # Its path on the workstation, once that is known.
    path: str | None = None
    # Whether it is a plain folder, and no repo.
    plain: bool = field(default=False, metadata=seldom())
    # Whether it travels because the agent was given it, as with --add-dir.
    added: bool = field(default=False, metadata=seldom())
    # Whether the user has named it with `--with`.
    named: bool = field(default=False, metadata=seldom())


@dataclass
class HandoffSpec:
    """All that the workstation is told about a session before its files arrive."""

    id: str
    # Rises with each handoff of the session.
    epoch: int
    agent: str
    session: str
    title: str
    # The multiplexer's space and tab for the pane.
    group: Group
    worktrees: list[Worktree]
    # The session's folder, as a place.
    cwd_place: str
    profile: Profile = field(default_factory=Profile)
    multiplexer: str = "auto"
    # The user's command that is run when the session needs them.
    notify: str = ""
    # How long the model may be silent before the handoff fails.
    accept_seconds: float = field(default=120.0, metadata=stored_as("deadline"))
    # The laptop's host name.
    sender: str = ""
    # Whether the laptop's logins share one connection, so that the end of one is no logout.
    shared_login: bool = False
    continue_after_limit: bool = False
    # The user's commands that hold the workstation awake, and that print when it stops.
    keep_awake: str = ""
    stops_at: str = ""
    # Whether the user has said that the workstation does not sleep, whatever its settings suggest.
    never_sleeps: bool = False
    # How long the workstation keeps a standby with no word from the laptop. Zero once `start` has been run.
    standby_seconds: float = field(default=0.0, metadata=stored_as("standby"))

    @property
    def is_standby(self) -> bool:
        """Whether this is a standby that `start` was never run for. One that has ended still is."""
        return self.standby_seconds > 0

    @property
    def cwd_travels(self) -> bool:
        """Whether the session's own folder travels. If it is too large, only those do that the user has named."""
        return any(f"{self.cwd_place}/".startswith(f"{tree.place}/") for tree in self.worktrees)

    @property
    def source_cwd(self) -> str:
        """The session's folder on the laptop."""
        around = [tree for tree in self.worktrees if f"{self.cwd_place}/".startswith(f"{tree.place}/")]
        if not around:
            first = self.worktrees[0]
            return f"{first.source.removesuffix(first.place)}{self.cwd_place}"
        innermost = max(around, key=lambda tree: tree.place)
        return innermost.source + self.cwd_place.removeprefix(innermost.place)


@dataclass(frozen=True)
class Piece:
    """The first bytes of a file that was sent ahead. An empty one names no file."""

    name: str
    size: int


@dataclass(frozen=True)
class StandbyCopy:
    """The history that a standby has on the workstation."""

    # Where each file of the export is.
    files: dict[str, Piece]
    # Where the laptop's history ended then.
    mark: int
    # For how many seconds the session had gone on beyond it, when the laptop last said so.
    lag: float = 0.0
    # Whether the session was in mid-turn then, on a laptop that would move it at the lid.
    expects_lid: bool = False


@dataclass
class Report:
    """The workstation's account of a handoff."""

    stage: Stage
    # Whether the agent's process runs.
    alive: bool = False
    # Whether its pane has outlived the login that made it.
    outlived_login: bool = False
    state: SessionState = field(default_factory=SessionState, metadata=stored_as("pulse"))
    # What the launcher is waiting for, before the model has answered.
    step: str = ""
    error: Notice | None = None
    # Seconds since the agent's last sign of life.
    quiet_for: float = 0.0
    # Seconds that the current activity has lasted.
    lasted: float = 0.0
    # The model's last words.
    said: str = ""
    commits: int = 0
    files_changed: int = 0
    # The token of the laptop that has taken the handoff over, if one has.
    claim: str = ""
    # That laptop's host name.
    claimed_by: str = ""
    warnings: list[Notice] = field(default_factory=list)
    question: Question | None = None
    # When a usage limit ends, if that is known.
    resets: float = 0.0
    # How often the session was made to go on after a usage limit, an error that passes or a crash.
    continued: int = 0
    # How many prompts wait in the outbox.
    queued: int = 0
    # What the first of them waits for.
    queued_behind: str = ""
    # The ports on which the session's processes listen.
    ports: list[int] = field(default_factory=list)
    # Whether the machine has restarted since the agent last ran.
    restarted: bool = False
    # Why the machine will fall asleep while the session still needs it.
    will_sleep: Notice | None = None
    # When the machine stops, or zero if no such time is known.
    until: float = 0.0


@dataclass
class Summary:
    """What a session did on the workstation."""

    # A line for each commit, oldest first.
    commits: list[str] = field(default_factory=list)
    files: list[str] = field(default_factory=list)
    # The model's last words.
    said: str = ""


@dataclass
class Progress:
    """What the worker is doing. It is only shown, so it is kept out of the journal."""

    step: str = ""
    # The bytes of the transfer under way that have crossed, of `total`.
    sent: int = 0
    total: int = 0
    # Why the link is down, while the worker tries again.
    trouble: Notice | None = None
    # How the user could shorten the wait.
    advice: Notice | None = None
    # For a standby: when it was last known to be up to date.
    synced_at: float = field(default=0.0, metadata=stored_as("level"))
    # For a standby: whether the session has gone on since.
    behind: bool = False
