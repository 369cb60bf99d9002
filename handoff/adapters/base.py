"""What handoff needs from an agent. docs/adding-an-agent.md says how to add one."""

from __future__ import annotations

import json
import os
import re
import shutil
import subprocess
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, ClassVar

from handoff.adapters import presence
from handoff.adapters.answers import remembered
from handoff.adapters.runner import Runner, Spawn
from handoff.core.errors import Failure
from handoff.core.session import Activity, Profile, Pulse, Session
from handoff.core.text import one_line
from handoff.system import processes
from handoff.system.processes import Process


@dataclass(frozen=True)
class News:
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


EMPTY_REPLY = "its reply was empty"


class Agent(ABC):
    name: ClassVar[str]
    label: ClassVar[str]
    # The word in `install --no-WORD`, and the program's name.
    word: ClassVar[str]
    # The variable in which the agent's shell finds the session's id.
    session_variable: ClassVar[str] = "HANDOFF_SESSION"
    # What makes a running process load a bridge that was installed after it started.
    reload_advice: ClassVar[str]
    # Text on the screen that means the agent waits for its user before it will start.
    dialogs: ClassVar[tuple[str, ...]] = ()
    # A line on the screen that means the model will not answer, where no hook or record says so.
    trouble: ClassVar[str] = r"(?!)"
    # Likewise, one that shows a compaction, during which some providers send nothing.
    compacting: ClassVar[str] = r"(?!)"

    def __init__(self, environment: dict[str, str]) -> None:
        self.environment = environment
        self.user_home = Path(environment.get("HOME") or Path.home())

    # The program

    def program(self) -> str | None:
        return shutil.which(self.word, path=self.environment.get("PATH"))

    def require_program(self, machine: str = "this machine") -> str:
        if program := self.program():
            return program
        hint = f"Install it on {machine}, so that `{self.word}` works in a terminal there."
        raise Failure("agent_missing", f"{self.label} is not installed on {machine}.", hint)

    def version(self) -> str:
        return self.version_of(self.require_program())

    def version_of(self, program: str) -> str:
        def ask() -> str:
            answer = self.run(program, "--version", check=False)
            found = re.search(r"\d+\.\d+[\w.+-]*", answer.stdout + answer.stderr)
            if answer.returncode or not found:
                raise _program_failed(answer)
            return found[0]

        return remembered("version", [Path(program)], ask)

    def run(
        self,
        *argv: str,
        check: bool = True,
        timeout: float = 600,
        cwd: Path = Path("/"),
        env: dict[str, str] | None = None,
        stdout: IO[bytes] | int = subprocess.PIPE,
    ) -> subprocess.CompletedProcess[str]:
        try:
            result = subprocess.run(
                argv,
                cwd=cwd,
                env=self.environment | {"PWD": str(cwd)} | (env or {}),
                stdin=subprocess.DEVNULL,
                stdout=stdout,
                stderr=subprocess.PIPE,
                text=True,
                errors="replace",
                timeout=timeout,
            )
        except subprocess.TimeoutExpired:
            raise _program_failed(subprocess.CompletedProcess(argv, 1, "", "no answer in time")) from None
        if check and result.returncode:
            raise _program_failed(result)
        return result

    def signed_in(self) -> bool | None:
        """Without a request to any model, so a wrong key passes. None if the agent cannot say."""
        return None

    # The bridge

    @abstractmethod
    def install(self) -> bool:
        """Put the bridge in place. True if anything changed."""

    @abstractmethod
    def uninstall(self) -> None: ...

    @abstractmethod
    def installed(self) -> bool: ...

    def bridge_fault(self) -> str:
        """Why the installed bridge cannot run, if it cannot."""
        return ""

    @abstractmethod
    def runs_sessions(self, process: Process) -> bool:
        """Whether this is a process of the agent that can run a turn."""

    def processes(self) -> list[Process]:
        found = [process for process in processes.own() if self.runs_sessions(process)]
        return [process for process in found if process.environment().get("HOME") == str(self.user_home)]

    def is_shared(self, process: Process) -> bool:
        """Whether this is a server that runs other sessions too, and so is never ended for one."""
        return False

    def unbridged(self) -> list[Process]:
        return [process for process in self.processes() if presence.bridge_of(self.name, process.pid) is None]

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

    # Sessions

    @abstractmethod
    def recent(self, limit: int) -> list[Session]:
        """The newest top-level sessions, and every live one."""

    @abstractmethod
    def find(self, id: str) -> Session | None:
        """By its whole id. A subagent's id gives the session that started it."""

    def family(self, id: str) -> list[str]:
        """The session and its subagents, where those have ids of their own. Parents come first."""
        return [id]

    def pulse(self, id: str) -> Pulse:
        return presence.pulse(self.name, self.family(id))

    def heard(self, id: str) -> float:
        """When the session last gave a sign of life."""
        return max((record["heard"] for record in presence.open_records(self.name, self.family(id))), default=0.0)

    def stop(self, id: str, interrupt: bool, waited: float, ending: bool = False) -> Pulse | None:
        """Called again and again once the session is fenced. Gives what it is still doing, or None once it has stopped.

        `ending` says that its process will be ended afterwards.
        """
        pulse = self.pulse(id)
        return None if pulse.activity in (Activity.IDLE, Activity.EXITED) else pulse

    def is_compacting(self, id: str, screen: str) -> bool:
        return bool(re.search(self.compacting, screen))

    def unload(self, id: str) -> None:
        """Have a shared server let go of the session, if it is idle and no UI shows it."""
        return

    def jobs(self, id: str) -> list[Process]:
        """Processes that the session's tools left running. The agent's own helpers are its direct children."""
        own = self.pulse(id).pid
        found = [p for member in self.family(id) for p in processes.marked(self.session_variable, member)]
        return [process for process in found if own not in (process.pid, process.parent)]

    @abstractmethod
    def profile(self, session: Session) -> Profile: ...

    def will_ask(self, profile: Profile) -> str:
        """The permission mode, if it is one that stops to ask before ordinary work."""
        return ""

    @abstractmethod
    def config_files(self, cwd: Path) -> list[Path]:
        """Where gateways and MCP servers are named."""

    def left_behind(self, id: str) -> list[str]:
        """Work of the session that will not travel, besides its running processes."""
        return []

    # History

    @abstractmethod
    def export(self, id: str, folder: Path) -> None:
        """Write all of the stopped session into an empty folder."""

    def export_ahead(self, id: str, folder: Path) -> None:
        """Before the fence: write those files that `export` will most likely give again, or only append to."""
        self.export(id, folder)

    @abstractmethod
    def receive(self, folder: Path, id: str, cwd: Path, fork: bool = False) -> str:
        """Make an export the session's history, bound to `cwd`, and verify it from the disk. Can be repeated.

        With `fork` it gets a new id, the same each time for this folder. Gives the id.
        """

    def make_latest(self, id: str, cwd: Path) -> None:
        """After `receive` on the laptop: have the agent's own ways to go on find this session, in this folder."""
        return

    def retire(self, id: str, successor: str) -> None:
        """Have those ways pass over a session that came back under a new id."""
        return

    def must_fork(self, id: str, folder: Path) -> bool:
        """Whether something here would carry on from the old history if the export took its place."""
        return self.pulse(id).live

    @abstractmethod
    def weight(self, id: str) -> int:
        """About how many bytes an export would have."""

    @abstractmethod
    def mark(self, id: str) -> int:
        """The end of the history as it is now."""

    @abstractmethod
    def news(self, id: str, mark: int) -> News: ...

    @abstractmethod
    def typed(self, id: str, mark: int) -> list[str]:
        """The user's prompts and shell commands since the mark."""

    @abstractmethod
    def texts(self, id: str, containing: str, mark: int = 0) -> Iterator[str]:
        """The strings of those records that contain the text, oldest first. With a mark, only the session's own."""

    def outputs(self, id: str) -> Path | None:
        """The folder of stored tool output, which the history names by its full path."""
        return None

    @abstractmethod
    def resume_command(self, id: str) -> list[str]: ...

    # On the workstation

    def hosting(self, folder: Path) -> Agent:
        """This agent as it runs a handoff's session, with `folder` for whatever it keeps apart from the user's."""
        return self

    def warm_up(self, cwd: Path | None = None) -> None:
        """Pay ahead for what a handoff to this machine will need. Given `cwd`, `receive` is about to be called."""
        return

    def shelve(self, id: str, folder: Path) -> None:
        """The handoff is over: move its history out of the user's own sessions, into an export."""
        return

    def strays(self, id: str) -> list[str]:
        """Other sessions that would be deleted with the handoff's folder."""
        return []

    def successor(self, id: str) -> str | None:
        """The session that the agent has moved this one to."""
        return None

    def attach_command(self, id: str) -> list[str] | None:
        """What shows a session that runs with no terminal of its own."""
        return None

    def require_model(self, profile: Profile, usable: Iterable[tuple[str, ...]]) -> None:
        """`usable` are the providers and models that the agent lists here."""
        models = [model for provider, model in usable if provider == profile.provider]
        if profile.provider and not models:
            raise self.signed_out(profile.provider)
        if profile.model and profile.model not in models:
            message = f"{self.label} on the workstation does not know the model {profile.provider}/{profile.model}."
            raise Failure("model_unknown", message, "Configure that model there, or switch the session to another.")

    def signed_out(self, what: str = "") -> Failure:
        message = f"{self.label} on the workstation is not signed in{what and f' for {what}'}."
        return Failure("signed_out", message, f"Run `{self.word}` there and sign in. No credential is ever copied.")

    @abstractmethod
    def runner(self, id: str, cwd: Path, spawn: Spawn) -> Runner[Any]: ...


def checkout_of(cwd: Path) -> Path:
    """The top of the folder's checkout, found as agents find it."""
    return next((folder for folder in (cwd, *cwd.parents) if (folder / ".git").exists()), cwd)


def main_checkout_of(cwd: Path) -> Path:
    """The same, but for a linked worktree the checkout that it belongs to."""
    link = checkout_of(cwd) / ".git"
    linked = re.match(r"gitdir: (.+?)(/\.git)?/worktrees/[^/]+$", link.read_text()) if link.is_file() else None
    return Path(linked[1]) if linked else link.parent


def _program_failed(result: subprocess.CompletedProcess[str]) -> Failure:
    command = " ".join([Path(result.args[0]).name, *result.args[1:3]])
    said = one_line(re.sub(r"\x1b\[[\d;]*m", "", (result.stderr or result.stdout or "")[-600:]))
    return Failure(
        "agent_failed", f"`{command}` failed on {os.uname().nodename}: {said}", "Check that the agent works there."
    )


def history_mismatch(label: str, what: str) -> Failure:
    message = f"The history that {label} holds after the import is not the one that was sent: {what}."
    return Failure("history_mismatch", message, f"Nothing was lost. Use the same version of {label} on both machines.")


def read_json(path: Path) -> dict[str, Any]:
    """For files of the agent's that only inform: missing or half written is as good as empty."""
    try:
        return dict(json.loads(path.read_bytes()))
    except (OSError, ValueError, TypeError):
        return {}
