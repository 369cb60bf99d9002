"""The base class for an agent's program: finding it, running it, and recognising its processes."""

from __future__ import annotations

import os
import re
import shutil
import subprocess
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from functools import cached_property
from pathlib import Path
from typing import IO, ClassVar

from handoff.adapters.base import bundles, hosts
from handoff.adapters.base.answer_cache import Recent, remembered
from handoff.adapters.base.info import ASKING_VARIABLE, RUN_VARIABLE, AgentInfo
from handoff.core.errors import Failure
from handoff.core.readback import Outcome
from handoff.core.session import Profile
from handoff.core.text import one_line
from handoff.system import build, dirs, files, login, processes
from handoff.system.process_table import table
from handoff.system.processes import Process


class Program(ABC):
    """An agent's program on this machine, with the environment that selects one of its home folders."""

    info: ClassVar[AgentInfo]
    # How to sign in with no Keychain, for a program that keeps its sign-in there on a Mac.
    without_keychain: ClassVar[str] = ""
    # The variables that move its settings or its sessions.
    home_variables: ClassVar[tuple[str, ...]]
    # Whether the process that a host runs also starts that host's terminals.
    starts_terminals: ClassVar[bool] = False

    def __init__(self, variables: Mapping[str, str]) -> None:
        """Use our own environment, overridden by `variables`. A variable whose value is empty there is unset."""
        self.name = self.info.name
        self.label = self.info.label
        self.word = self.info.word
        self.session_variable = self.info.session_variable
        self.recent = Recent()
        self.environment = {
            name: value for name, value in {**os.environ, **variables}.items() if variables.get(name) != ""
        }
        # The copy that the session's host runs. An update of the host may have removed it since.
        self.environment.pop(bundles.VARIABLE, None)
        given = variables.get(bundles.VARIABLE, "")
        self.hosts_copy = given if hosts.is_program(given) else None
        known = dirs.cache() / "path"
        if known.exists():
            self.environment["PATH"] = f"{self.environment.get('PATH', os.defpath)}:{os.fsdecode(known.read_bytes())}"
        self.user_home = Path(self.environment.get("HOME") or Path.home())

    def path(self) -> str | None:
        """Return where the program is, or None if it is not installed.

        The copy that the session's host runs comes first, then the one on the PATH, then any host's.
        """
        return self.hosts_copy or self.on_path() or self.any_bundle

    def on_path(self) -> str | None:
        """Return the program that a terminal would start, if any."""
        return shutil.which(self.word, path=self.environment.get("PATH"))

    def command(self) -> str:
        """Return the word with which the user starts the program in a terminal."""
        return self.word if self.on_path() else self.path() or self.word

    def bundle_patterns(self) -> list[str]:
        """List the places where editors and apps keep their copies. An agent that has no hosts has none."""
        return []

    @cached_property
    def any_bundle(self) -> str | None:
        """The copy that an editor or app has brought along, if there is one."""
        patterns = self.bundle_patterns()
        if not patterns:
            return None
        return bundles.find(self.name, map(self.started_from, self.hosted()), patterns, self.user_home)

    def host_of(self, process: Process) -> str:
        """Return the editor or app that runs this process of the agent, or nothing for a terminal or a pane."""
        host = self._host_of(process)
        return host if host and RUN_VARIABLE not in process.environment() else ""

    def _host_of(self, process: Process) -> str:
        """Return the host that a process's command line and parents show, for an agent that has hosts."""
        return ""

    def started_from(self, process: Process) -> str:
        """Return the program that a process of the agent runs, or nothing if it cannot be started again."""
        return hosts.program_of(table(), process.pid)

    def hosted(self) -> list[Process]:
        """List the user's processes of the agent that an editor or app runs, in whichever home."""
        return list(filter(self.host_of, self.agents_among(processes.own())))

    def require(self, machine: str = "this machine") -> str:
        """Return where the program is, or fail if it is not installed."""
        if program := self.path():
            return program
        hint = f"Install it on {machine}, so that `{self.word}` works in a terminal there."
        raise Failure("agent_missing", f"{self.label} is not installed on {machine}.", hint)

    def executable(self) -> str:
        """Return the file to start, which an adapter may know to be behind the command on the PATH."""
        return self.require()

    def version(self) -> str:
        """Return the installed release."""
        return self.version_of(self.require())

    def version_of(self, program: str) -> str:
        """Return the release of the program at this path. The answer is remembered."""

        def ask() -> str:
            answer = self.run(program, "--version", check=False)
            found = re.search(r"\d+\.\d+([\w.+-]*\w)?", answer.stdout + answer.stderr)
            if answer.returncode or not found:
                raise _program_failed(answer)
            return found[0]

        return remembered("release", [Path(program)], ask)

    def run(
        self,
        *argv: str,
        check: bool = True,
        timeout: float = 600,
        cwd: Path = Path("/"),
        env: dict[str, str] | None = None,
        stdout: IO[bytes] | int = subprocess.PIPE,
    ) -> subprocess.CompletedProcess[str]:
        """Run a command in the agent's environment. Fail if it takes too long or, with `check`, if it fails."""
        try:
            environment = self.environment | {"PWD": str(cwd)} | (env or {})
            result = processes.run(argv, timeout, cwd=cwd, env=environment, stdout=stdout, text=True, errors="replace")
        except subprocess.TimeoutExpired:
            raise _program_failed(subprocess.CompletedProcess(argv, 1, "", "no answer in time")) from None
        if check and result.returncode:
            raise _program_failed(result)
        return result

    @abstractmethod
    def signed_in(self) -> bool:
        """Return whether the agent has a sign-in. No model is asked, so a wrong key passes."""

    def signed_out(self, what: str = "") -> Failure:
        """Return the failure for a workstation whose agent is not signed in. `what` names the provider."""
        message = f"{self.label} on the workstation is not signed in{what and f' for {what}'}."
        if fix := self.keychain_fix():
            message += " If it is in a terminal there, the cause is the Keychain, which is locked in an SSH login."
            return Failure("signed_out", message, fix)
        return Failure("signed_out", message, f"Run `{self.word}` there and sign in. No credential is ever copied.")

    def keychain_fix(self) -> str:
        """Return what to do if a locked Keychain hides the sign-in, which signing in again does not cure."""
        if not self.without_keychain or not login.keychain_is_locked():
            return ""
        other_way = "Or start tmux or herdr at that Mac's desktop, so that its panes have the Keychain."
        return f"{self.without_keychain} {other_way}"

    def no_sandbox(self, hint: str) -> Failure:
        """Return the failure for a workstation on which the agent's sandbox cannot start."""
        return Failure("sandbox_unavailable", f"The sandbox of {self.label} cannot start on the workstation.", hint)

    def guard_variables(self) -> dict[str, str]:
        """Return the variables that a guard needs when it is tried on this machine."""
        return {"HANDOFF_PROGRAM": self.require(), "HANDOFF_SCRIPTS": str(build.AGENTS)}

    def stops_the_call(self, outcome: Outcome) -> bool:
        """Return whether the agent holds a tool call back when a hook that runs before it has this outcome."""
        return bool(outcome.decision) or outcome.status is None

    def require_model(self, profile: Profile, usable: Iterable[tuple[str, ...]]) -> None:
        """Fail unless the session's model is among the `usable` pairs of provider and model."""
        models = [model for provider, model in usable if provider == profile.provider]
        if profile.provider and not models:
            raise self.signed_out(profile.provider)
        if profile.model and profile.model not in models:
            message = f"{self.label} on the workstation does not know the model {profile.provider}/{profile.model}."
            raise Failure("model_unknown", message, "Configure that model there, or switch the session to another.")

    @abstractmethod
    def runs_sessions(self, process: Process) -> bool:
        """Return whether this is a process of the agent that can run a turn."""

    def is_shared(self, process: Process) -> bool:
        """Return whether this is a server that runs other sessions too, and so is never ended for one."""
        return False

    def is_agent(self, process: Process) -> bool:
        """Return whether this is a process of the agent, in whichever home, that may have a session open."""
        return self.runs_sessions(process) or self.is_shared(process)

    def is_users(self, process: Process) -> bool:
        """Return whether the process is the user's own: it has our HOME, and handoff did not start it for a query."""
        # On a Mac, a process that has set its title may no longer show its environment.
        variables = process.environment()
        has_our_home = Path(variables.get("HOME") or self.user_home).resolve() == self.user_home.resolve()
        return has_our_home and ASKING_VARIABLE not in variables

    def agents_among(self, running: Iterable[Process]) -> list[Process]:
        """Return the user's processes of the agent, in whichever home, that may have a session open."""
        return [process for process in running if self.is_agent(process) and self.is_users(process)]

    def home_of(self, process: Process | None) -> dict[str, str]:
        """Return the variables that select the process's home, or this adapter's. One that is not set is empty."""
        variables = process.environment() if process else {}
        # A handoff's pane has a home of its own, which only links to the user's sessions.
        if not process or not variables or RUN_VARIABLE in variables:
            return {name: self.environment.get(name, "") for name in self.home_variables}
        home = {name: variables.get(name, "") for name in self.home_variables}
        relative = [name for name, value in home.items() if name.endswith("_HOME") and value and value[0] != "/"]
        return home | {name: os.path.join(process.cwd(), home[name]) for name in relative}

    def changed_home(self) -> dict[str, str]:
        """Return those variables of this adapter's home that differ from our own environment."""
        return {name: value for name, value in self.home_of(None).items() if value != os.environ.get(name, "")}

    def in_home(self, command: list[str]) -> list[str]:
        """Return the command as the user must type it to reach this adapter's home."""
        changed = self.changed_home()
        words = [word for name, value in changed.items() if not value for word in ("-u", name)]
        words += [f"{name}={value}" for name, value in changed.items() if value]
        return ["env", *words, *command] if words else command

    def processes(self) -> list[Process]:
        """List the user's processes of the agent that can run a turn."""
        return [process for process in processes.own() if self.runs_sessions(process) and self.is_users(process)]


def remember_path() -> None:
    """Store our PATH, for later searches for an agent.

    An agent's own shell, from which a handoff may be started, can have a PATH that does not find the agent.
    """
    files.write(dirs.cache() / "path", os.environ.get("PATH", os.defpath))


def _program_failed(result: subprocess.CompletedProcess[str]) -> Failure:
    command = " ".join([Path(result.args[0]).name, *result.args[1:3]])
    said = one_line(re.sub(r"\x1b\[[\d;]*m", "", (result.stderr or result.stdout or "")[-600:]))
    return Failure(
        "agent_failed", f"`{command}` failed on {os.uname().nodename}: {said}", "Check that the agent works there."
    )
