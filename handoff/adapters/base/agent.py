"""What handoff needs from an agent, in a few parts. docs/adding-an-agent.md says how to add one."""

from __future__ import annotations

import re
import subprocess
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, NamedTuple, Protocol

from handoff.adapters.base import presence
from handoff.adapters.base.folders import checkout_of
from handoff.adapters.base.local_setup import LocalSetup
from handoff.adapters.base.program import Program
from handoff.core.conversation import LogEntry, Question
from handoff.core.errors import Failure
from handoff.core.overlay import Item
from handoff.core.readback import Loaded
from handoff.core.session import Profile, Session, SessionState
from handoff.store import board
from handoff.system import jobs, processes
from handoff.system.processes import Process

EMPTY_REPLY = "its reply was empty"
STARTING = "the agent's start"


@dataclass(frozen=True)
class Answer:
    """What the history has gained since a mark."""

    # New text or a tool call that really came from the model.
    answered: bool = False
    said: str = ""
    # What the turn ended in.
    error: str = ""
    # The model has finished an answer: a tool call in full, or text that ended the turn well.
    finished: bool = False
    # An error that the agent has met several times in a row, and will try again after.
    retrying: str = ""
    # One that it has met fewer times than that, where no event tells of its tries.
    passing: str = ""
    # When the error came, when the agent says that it will have passed, and whether it then goes on by itself.
    at: float = 0.0
    resets: float = 0.0
    goes_on: bool = False


class LogRecord(NamedTuple):
    entries: list[LogEntry]
    # Where the history goes on after it. None if it may still grow.
    end: int | None


class Launch(NamedTuple):
    """Those of an agent's flags and variables that bear on whether it loads the bridge."""

    words: list[str]
    variables: dict[str, str]


class Pane(Protocol):
    """The terminal that the agent has on the workstation."""

    def screen(self) -> str: ...

    def press(self, key: str) -> None: ...

    def paste(self, text: str) -> None: ...


class History(ABC):
    """Reading a session's history where the agent keeps it."""

    def __init__(self, program: Program) -> None:
        self.program = program

    def family(self, id: str) -> list[str]:
        """The session and its subagents, where those have ids of their own. Parents come first."""
        return [id]

    @abstractmethod
    def size(self, id: str) -> int:
        """About how many bytes an export would have."""

    @abstractmethod
    def mark(self, id: str) -> int:
        """The end of the history as it is now."""

    @abstractmethod
    def answer(self, id: str, mark: int) -> Answer: ...

    @abstractmethod
    def log(self, id: str, mark: int) -> Iterator[LogRecord]:
        """The conversation since the mark. Nothing before it is read."""

    @abstractmethod
    def typed(self, id: str, mark: int) -> list[str]:
        """The user's prompts and shell commands since the mark."""

    @abstractmethod
    def texts(self, id: str, containing: str, mark: int = 0) -> Iterator[str]:
        """The strings of those records that contain the text, oldest first. With a mark, only the session's own."""

    def outputs(self, id: str) -> Path | None:
        """The folder of stored tool output, which the history names by its full path."""
        return None

    def successor(self, id: str) -> str | None:
        """The session that the agent has moved this one to."""
        return None

    def other_sessions(self, id: str) -> list[str]:
        """Other sessions that would be deleted with the handoff's folder."""
        return []


class Transfer(ABC):
    """Taking a history out of the agent, and putting one in."""

    def __init__(self, program: Program, history: History) -> None:
        self.program, self.history = program, history

    @abstractmethod
    def export(self, id: str, folder: Path) -> None:
        """Write all of the stopped session into an empty folder."""

    def export_ahead(self, id: str, folder: Path) -> None:
        """Before the fence: write those files that `export` will most likely give again, or only append to."""
        self.export(id, folder)

    def warm_up(self, cwd: Path | None = None) -> None:
        """Pay ahead for what a handoff to this machine will need. Given `cwd`, `receive` is about to be called."""
        return

    @abstractmethod
    def receive(self, folder: Path, id: str, cwd: Path, fork: bool = False) -> str:
        """Make an export the session's history, bound to `cwd`, and verify it from the disk. Can be repeated.

        With `fork` it gets a new id, the same each time for this folder. Gives the id.
        """

    @abstractmethod
    def create(self, cwd: Path, title: str) -> str:
        """A session with no turn yet, for `handoff new`. Gives its id."""

    @abstractmethod
    def erase(self, id: str) -> None: ...

    def make_latest(self, id: str, cwd: Path) -> None:
        """After `receive` on the laptop: have the agent's own ways to go on find this session, in this folder."""
        return

    def retire(self, id: str, successor: str) -> None:
        """Have those ways pass over a session that came back under a new id."""
        return

    def move_out(self, id: str, folder: Path) -> None:
        """The handoff is over: move its history out of the user's own sessions, into an export."""
        return


class Sessions(ABC):
    """Finding sessions, and what each is doing."""

    def __init__(self, program: Program, history: History) -> None:
        self.program, self.history = program, history

    @abstractmethod
    def recent(self, limit: int) -> list[Session]:
        """The newest top-level sessions, and every live one."""

    @abstractmethod
    def find(self, id: str) -> Session | None:
        """By its whole id. A subagent's id gives the session that started it."""

    def state(self, id: str) -> SessionState:
        return presence.state(self.program.name, self.history.family(id))

    def heard(self, id: str) -> float:
        """When the session last gave a sign of life."""
        return max(
            (record["heard"] for record in presence.open_records(self.program.name, self.history.family(id))),
            default=0.0,
        )

    def expect_fence(self, id: str) -> None:
        """Begin whatever makes `stop` quicker. The fence may follow in a moment, or not at all."""
        return

    def stop(self, id: str, interrupt: bool, waited: float, ending: bool = False) -> SessionState | None:
        """Called again and again once the session is fenced. Gives what it is still doing, or None once it has stopped.

        `ending` says that its process will be ended afterwards.
        """
        state = self.state(id)
        return state if state.busy else None

    def prompt(self, id: str, text: str) -> bool:
        """Give a prompt to an idle session in the user's own terminal. Return False if the agent offers no way."""
        return False

    def questions(self, id: str) -> list[tuple[str, Question]]:
        """The permission prompts that bridges have announced, oldest first, each with the session that asks."""
        return [
            (record["session"], Question(key, asked["text"]))
            for record in presence.open_records(self.program.name, self.history.family(id))
            for key, asked in record.get("questions", {}).items()
            if "pid" not in asked or presence.alive(asked)
        ]

    def question(self, id: str, pane: Pane) -> Question | None:
        """The one that can be answered now."""
        return next((question for _, question in self.questions(id)), None)

    def answer(self, id: str, question: Question, yes: bool, pane: Pane) -> None:
        """For this once. The bridge answers by the question's id, so no other can be hit."""
        for session in (session for session, asked in self.questions(id) if asked == question):
            board.signal(self.program.name, session, "answer", question=question.id, yes=yes)

    def as_shown(self, state: SessionState, pane: Pane) -> SessionState:
        """Corrected by the screen, where no event tells of a change."""
        return state

    def unload(self, id: str) -> None:
        """Have a shared server let go of the session, if it is idle and no UI shows it."""
        return

    def must_fork(self, id: str, folder: Path) -> bool:
        """Whether something here would carry on from the old history if the export took its place."""
        return self.state(id).live

    def jobs(self, id: str) -> list[Process]:
        """Return the processes that the session's tools have left running."""
        pid, session = self.state(id).pid, self.find(id)
        agents = [pid] if pid else []
        folder = checkout_of(Path(session.cwd).resolve()) if session else None
        family = self.history.family(id)
        is_shared = any(
            r["pid"] == pid and r["session"] not in family for r in presence.open_records(self.program.name)
        )
        found = {job.pid for job in self.marked_jobs(id)} | jobs.hidden_commands(agents, folder if is_shared else None)
        found |= jobs.hidden_orphans(folder, agents) if folder else set()
        # A tool's shell may show the session's id, and its commands none.
        shells = [each.pid for each in processes.marked(self.program.session_variable, id) if each.pid != pid]
        found |= {child.pid for child in processes.descendants(shells) if jobs.is_hidden(child)} if shells else set()
        found = jobs.with_relatives(found, spared=agents)
        return [process for process in processes.own() if process.pid in found] if found else []

    def marked_jobs(self, id: str) -> list[Process]:
        """Return those jobs whose environment names the session. The agent's own helpers are its direct children."""
        own = self.state(id).pid
        found = [
            p for member in self.history.family(id) for p in processes.marked(self.program.session_variable, member)
        ]
        return [process for process in found if own not in (process.pid, process.parent)]

    def left_behind(self, id: str) -> list[str]:
        """Work of the session that will not travel, besides its running processes."""
        return []

    @abstractmethod
    def resume_command(self, id: str) -> list[str]: ...

    def attach_command(self, id: str) -> list[str] | None:
        """What shows a session that runs with no terminal of its own."""
        return None


class Bridge(ABC):
    """What handoff puts into the agent, so that a session can be fenced."""

    # What makes a running process load a bridge that was installed after it started.
    reload_advice: ClassVar[str] = ""
    # The variables with which the agent may skip the bridge.
    switches: ClassVar[tuple[str, ...]] = ()
    # Whether the runner starts the agent before the fence, and sees for itself that it has loaded the bridge.
    is_checked_by_runner: ClassVar[bool] = False

    def __init__(self, program: Program) -> None:
        self.program = program

    @property
    @abstractmethod
    def file(self) -> Path:
        """The file of the agent's that holds the bridge. The user may share it between machines."""

    @abstractmethod
    def install(self) -> bool:
        """Put the bridge in place. True if anything changed."""

    @abstractmethod
    def uninstall(self) -> None: ...

    @abstractmethod
    def installed(self) -> bool: ...

    def launch_of(self, process: Process | None) -> Launch:
        """Return how this process was started, or how a new one would be."""
        environment = (process and process.environment()) or self.program.environment
        return Launch([], {name: environment[name] for name in self.switches if environment.get(name)})

    @abstractmethod
    def sources(self, cwd: Path, launch: Launch) -> list[Path]:
        """Return every file that may decide whether the bridge loads. They only say when to ask the agent again."""

    @abstractmethod
    def fault(self, cwd: Path, launch: Launch) -> str:
        """Ask the agent, and try its bridge. Return why a session would not obey a fence, or nothing if it would."""

    def possible_holders(self, session: str, cwd: Path) -> list[Process]:
        """Return the processes that may have the session open, where no record says which one has."""
        return []

    def was_loaded_by(self, session: str, cwd: Path) -> bool:
        """Return whether this session has loaded the bridge since anything changed, so that asking is not needed."""
        return False

    def unbridged(self) -> list[Process]:
        return [
            process
            for process in self.program.processes()
            if presence.bridge_of(self.program.name, process.pid) is None
        ]

    def unseen(self) -> list[Process]:
        """Processes whose sessions cannot even be listed: only a bridge would say what they have open."""
        return self.unbridged()

    def unfenceable(self, session: Session, repos: list[Path]) -> list[Process]:
        """Processes that might run the session, and would not see its fence."""
        return [
            process
            for process in self.unbridged()
            if session.id in process.argv or any(Path(process.cwd()).is_relative_to(repo) for repo in repos)
        ]


class Settings(ABC):
    """What a session must keep when it moves."""

    # Ignored files of a checkout whose content travels in the profile.
    carried: ClassVar[tuple[str, ...]] = ()
    # The one of its notes that lists the others, so that both sides' lines add up.
    memory_index: ClassVar[str] = ""

    def spellings(self, path: str) -> list[str]:
        """How a permission rule may write this full path."""
        return [path]

    @abstractmethod
    def profile(self, session: Session, roots: list[Path]) -> Profile:
        """`roots` are the checkouts that travel. A rule that holds a secret is left out, and is one of the items."""

    @abstractmethod
    def items(self, session: Session, roots: list[Path]) -> Iterator[Item]:
        """All else that limits the session, instructs it or answers for it."""

    @abstractmethod
    def installed(self) -> list[str]:
        """The names of the MCP servers and packages that every session on this machine has, as items."""

    def forget(self) -> None:
        """Drop what the agent has said of its set-up, so that it is asked again."""
        return

    def hook_variables(self, session: Session) -> dict[str, str]:
        """Return the variables that the session's settings give to its hooks."""
        return {}

    def memory(self, cwd: Path) -> Path | None:
        """The folder in which the agent keeps its own notes on the project."""
        return None

    def will_ask(self, profile: Profile) -> str:
        """The permission mode, if it is one that stops to ask before ordinary work."""
        return ""

    @abstractmethod
    def config_files(self, cwd: Path) -> list[Path]:
        """Where gateways and MCP servers are named."""


class Spawn(ABC):
    # The folder of the handoff's overlay.
    overlay: Path
    pane: Pane

    @abstractmethod
    def __call__(
        self, argv: list[str], variables: dict[str, str], log: Path | None = None, vital: bool = True
    ) -> subprocess.Popen[bytes]:
        """Start a process of the agent: on the pane's terminal, or with its output in the log.

        The session is dead once a vital one ends.
        """


class Runner(ABC):
    """One life of the agent in a pane.

    `boot` and `prepare` refuse, before the fence, a session that could not go on here. Nothing before `begin` may ask
    the model.
    """

    # Text on the screen that means the agent waits for its user before it will start.
    dialogs: ClassVar[tuple[str, ...]] = ()
    # A line on the screen that means the model is not answering, where no hook or record says so.
    trouble: ClassVar[str] = r"(?!)"
    # Likewise, one that shows a compaction, during which some providers send nothing.
    compacting: ClassVar[str] = r"(?!)"
    # How long it may take to start before its screen is worth a look, which would only slow it down.
    start_seconds: ClassVar[float] = 1.5
    # The names of a repo's files that `prepare` has the agent read once and for all.
    loads: ClassVar[str] = ""
    # Whether `begin` needs what `read_back` learns, even for a session with no set-up to verify.
    always_reads_back: ClassVar[bool] = False

    def __init__(self, id: str, cwd: Path, spawn: Spawn) -> None:
        self.id, self.cwd, self.spawn = id, cwd, spawn

    def boot(self, profile: Profile) -> None:
        """Before the files have arrived."""
        return

    def prepare(self, profile: Profile) -> None:
        """The worktree is there."""
        return

    def read_back(self, profile: Profile) -> Loaded | None:
        """Ask the agent what the session would load after `prepare`, or return None if it cannot be asked."""
        return None

    def rehearse(self, profile: Profile) -> None:
        """While the laptop stops the session and sends it: whatever makes `begin` quicker."""
        return

    @abstractmethod
    def begin(self, profile: Profile, prompt: str | None) -> None:
        """Resume the session with exactly its profile."""

    def dismiss(self) -> None:
        """While the session is not open, or waits: close a dialog that needs no user, in the way that changes least."""
        return

    def obstacle(self, id: str, state: SessionState) -> str:
        """What keeps a session that runs no turn from taking a prompt now."""
        return "" if state.live else STARTING

    @abstractmethod
    def send(self, id: str, profile: Profile, text: str) -> None:
        """Give that session a prompt, as text. What the user has half typed stays."""

    @abstractmethod
    def interrupt(self, id: str) -> None:
        """End the turn under way."""

    def is_compacting(self, screen: str) -> bool:
        return bool(re.search(self.compacting, screen))

    def show(self, profile: Profile) -> bool:
        """Called often once the model has answered: keep a UI up, if `begin` did not. False if the user quit it."""
        return True


def option(flag: str, value: str) -> list[str]:
    return [flag, value] if value else []


@dataclass(frozen=True)
class Agent:
    program: Program
    history: History
    transfer: Transfer
    sessions: Sessions
    bridge: Bridge
    settings: Settings
    # Given a session, its folder and the way to start processes.
    runner: Callable[[str, Path, Spawn], Runner]
    local_setup: LocalSetup

    @property
    def name(self) -> str:
        return self.program.name

    @property
    def label(self) -> str:
        return self.program.label

    def resume_command(self, id: str) -> list[str]:
        """Return the command that resumes the session, in whichever home it has."""
        return self.program.in_home(self.sessions.resume_command(id))


def history_mismatch(label: str, what: str) -> Failure:
    message = f"The history that {label} holds after the import is not the one that was sent: {what}."
    return Failure("history_mismatch", message, f"Nothing was lost. Use the same version of {label} on both machines.")
