"""The processes that a launcher starts for its agent."""

from __future__ import annotations

import os
import subprocess
import threading
from pathlib import Path

from handoff.adapters.base.agent import Spawn
from handoff.adapters.base.info import RUN_VARIABLE
from handoff.core.errors import Failure
from handoff.core.phases import Stage
from handoff.core.text import one_line
from handoff.core.workstation_record import WorkstationRecord
from handoff.system import dirs, files, processes
from handoff.system.birth import birth
from handoff.workstation.session.hosted import HostedHandoff

# Another thread of the launcher holds this while it runs a program of its own, which `end_all` would end too.
own_programs = threading.Lock()


class PaneIsDone(BaseException):
    """There is nothing more for this pane to do. It is no `Exception`, so that no handler of faults swallows it."""


def open_record(hosted: HostedHandoff) -> WorkstationRecord:
    """Return the handoff's record, or end the launcher if the handoff is over."""
    record = hosted.record()
    if record.stage is Stage.CLOSED:
        raise PaneIsDone
    return record


class Children(Spawn):
    """Starts what an agent's runner asks for, with the handoff's environment, and keeps track of it."""

    def __init__(self, hosted: HostedHandoff) -> None:
        self._hosted = hosted
        self.overlay = hosted.overlay.folder
        self.pane = hosted.pane
        # Those without which the agent does not run.
        self._vital: list[subprocess.Popen[bytes]] = []
        self._logs: list[Path] = []

    def __call__(
        self, argv: list[str], variables: dict[str, str], log: Path | None = None, vital: bool = True
    ) -> subprocess.Popen[bytes]:
        """Start a process in the pane, or given a `log` a server in the background."""
        hosted = self._hosted
        # A revoke takes this lock too, so nothing is started after it.
        with hosted.lock("spawn"):
            open_record(hosted)
            cwd = hosted.cwd if hosted.cwd.is_dir() and not log else dirs.private(hosted.root)
            environment = hosted.agent.program.environment | hosted.overlay.git_variables() | variables
            environment |= {RUN_VARIABLE: hosted.id, "PWD": str(cwd)}
            output = None
            if log:
                self._logs.append(log)
                output = files.private_opener(str(log), os.O_WRONLY | os.O_CREAT | os.O_TRUNC)
            # A server may take the end of its input as the order to stop.
            stdin = subprocess.PIPE if log else None
            child = subprocess.Popen(argv, env=environment, cwd=cwd, stdin=stdin, stdout=output, stderr=output)
            if vital:
                self._vital.append(child)
                hosted.journal.record_process(hosted.id, child.pid, birth(child.pid) or "")
        return child

    def are_running(self) -> bool:
        """Return whether the agent has been started, and none of its processes has ended."""
        return bool(self._vital) and all(child.poll() is None for child in self._vital)

    def exit_statuses(self) -> list[int]:
        """List how those of the agent's processes have ended that have. A signal's number is negative."""
        return [child.returncode for child in self._vital if child.poll() is not None]

    def require_running(self) -> None:
        """Raise, with the agent's last words, if one of its processes has ended."""
        agent = self._hosted.agent
        for child in self._vital:
            if child.poll() is not None:
                shown = "\n".join([self.pane.screen(), *(log.read_text(errors="replace") for log in self._logs)])
                # The launcher's own greeting ends in "ready…", and the agent's output follows it.
                last = one_line(" ".join(shown.split("ready…", 1)[-1].split()[-50:]), 400)
                message = f"{agent.label} exited on the workstation with status {child.returncode}: {last}"
                raise Failure("agent_exited", message, f"Check that `{agent.program.word}` starts there.")

    def end_all(self) -> None:
        """End every process below the launcher."""
        with own_programs:
            processes.end(lambda: {child.pid for child in processes.descendants([os.getpid()])})
        self._vital.clear()
