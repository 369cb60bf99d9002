"""Waking a workstation that cannot be reached, with the user's `wake` command, and waiting for it to answer.

A machine that runs costs money, so only a command that the user runs may call this, or a worker that acts for one.

The command may start the machine and return, or stay running as its tunnel. So it outlives us, and commands that wait
at the same time share one run of it.
"""

from __future__ import annotations

import fcntl
import json
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, TypeVar

import tenacity

from handoff.core.errors import Failure, LinkLost
from handoff.core.text import duration, one_line
from handoff.link.client import Link
from handoff.sessions import caller
from handoff.store import settings
from handoff.store.workstations import Workstation
from handoff.system import deadlines, dirs, files, processes

T = TypeVar("T")
Show = Callable[[str], object]

# A machine has this many times `link_seconds` to start, which is five minutes by default.
_PATIENCE = 5
_SHOW_SECONDS = 15
# The outer shell holds a lock as its input, which the user's command and any daemon that it leaves do not inherit.
_RUNNER = '(exec /bin/sh -c "$1" </dev/null); echo $? >"$2"'


def _to_stderr(text: str) -> None:
    print(f"{text[0].upper()}{text[1:]}…", file=sys.stderr, flush=True)


def is_unreachable(error: BaseException | None) -> bool:
    """Return whether an error may mean that the machine is off. One that refuses a login is not."""
    return isinstance(error, LinkLost) and error.notice.code == "unreachable"


def has_command(name: str) -> bool:
    """Return whether the workstation of this name can be woken."""
    return bool(settings.load().at(name).wake)


def reach(workstation: Workstation, show_said: Show | None = None, alone: bool = False) -> Link:
    """Return a link that has logged in, after waking the workstation if need be.

    `show_said` is given what the server says as it holds the login.
    """

    def log_in() -> Link:
        link = Link(workstation, alone=alone)
        link.connected(show_said)
        return link

    return if_needed(workstation.name, log_in)


def ahead(workstation: Workstation) -> None:
    """Wake the workstation if need be, for a login that cannot do so itself. That login reports any failure."""
    with suppress(Failure):
        if has_command(workstation.name):
            reach(workstation).close()


def if_needed(name: str, dial: Callable[[], T]) -> T:
    """Return the result of `dial`. If it cannot reach the workstation, wake that and dial again."""
    began = time.time()
    try:
        return dial()
    except LinkLost as error:
        if not is_unreachable(error) or not has_command(name):
            raise
    return run_and_wait(name, dial, began, _to_stderr)


def run_and_wait(name: str, dial: Callable[[], T], dialled: float, show: Show) -> T:
    """Run the workstation's `wake` command, and return the result of the first `dial` that reaches it.

    `dialled` is when the dial began that has just failed.
    """
    chosen = settings.load().at(name)
    seconds = _PATIENCE * chosen.link_seconds
    run = _Run(name)
    show(f"waking {name}")
    if run.is_running():
        # One dropped login is no reason to end a tunnel that others may be using.
        deadlines.sleep(1)
        with suppress(LinkLost):
            return run.noting_answer(dial)
    with run.waiting(chosen.wake, dialled, seconds):
        return _wait(run, dial, seconds, show)


def _wait(run: _Run, dial: Callable[[], T], seconds: float, show: Show) -> T:
    """Dial until the workstation answers, the command fails or the time is up."""
    exit_code = None
    shown = 0

    def dial_again() -> T:
        nonlocal exit_code
        # Read before the dial, so that a command which fails because the machine is up already does no harm.
        exit_code = run.exit_code()
        return run.noting_answer(dial)

    def show_wait(state: tenacity.RetryCallState) -> None:
        nonlocal shown
        if (waited := int(state.seconds_since_start or 0)) >= shown + _SHOW_SECONDS:
            shown = waited
            show(f"waking {run.name}, {waited} s so far")

    try:
        return tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(LinkLost),
            stop=lambda state: bool(exit_code) or (state.seconds_since_start or 0) > seconds,
            wait=tenacity.wait_exponential(0.2, max=3),
            sleep=deadlines.sleep,
            before_sleep=show_wait,
            reraise=True,
        )(dial_again)
    except LinkLost as error:
        if exit_code:
            message = f"{run.name} cannot be reached, and its `wake` command failed with exit code {exit_code}."
        else:
            message = f"{run.name} has not answered {duration(seconds)} after its `wake` command: {error}"
        if said := run.last_output():
            message += f" The command said: {said}"
        hint = f"Try that command in a terminal. All that it printed is in {dirs.short(run.log)}."
        raise LinkLost("wake_failed", message, hint) from None


def stop(name: str) -> None:
    """End the workstation's `wake` command, if it still runs as a tunnel."""
    _Run(name).stop()


class _Run:
    """The latest run of one workstation's `wake` command, as files that every process of ours can read."""

    def __init__(self, name: str) -> None:
        self.name = name
        self._folder = dirs.state() / "wake" / name
        self.log = self._folder / "output.log"
        self._running = self._folder / "running.lock"
        # It has the command's pid, and its mtime is when the command began.
        self._record = self._folder / "run.json"
        self._exit = self._folder / "exit"
        # Its mtime is when the workstation last answered a process that was waiting for it.
        self._answered = self._folder / "answered"

    def is_running(self) -> bool:
        return files.claimed(self._running)

    def exit_code(self) -> int | None:
        """Return the command's exit code, or None while it has none."""
        with suppress(FileNotFoundError, ValueError):
            return int(self._exit.read_text())
        return None

    def last_output(self) -> str:
        with suppress(FileNotFoundError), open(self.log, "rb") as log:
            log.seek(max(0, self.log.stat().st_size - 300))
            return one_line(" ".join(os.fsdecode(log.read()).strip().splitlines()[-3:]))
        return ""

    def noting_answer(self, dial: Callable[[], T]) -> T:
        """Dial, and note the time if the workstation answers, if only to refuse the login."""
        try:
            result = dial()
        except LinkLost:
            raise
        except Failure:
            self._answered.touch(0o600)
            raise
        self._answered.touch(0o600)
        return result

    @contextmanager
    def waiting(self, command: str, dialled: float, seconds: float) -> Iterator[None]:
        """Count as waiting during the block. First start the command, unless a run of it may yet do the job."""
        with open(dirs.private(self._folder) / "waiting.lock", "ab", opener=files.private_opener) as waiters:
            with files.locked(self._folder / "starting.lock"):
                began = _modified(self._record)
                answered = _modified(self._answered)
                # A tunnel often stays running after its machine has stopped, and then only a new run starts that.
                is_starting = self.is_running() and answered < began and time.time() < began + seconds
                if _is_alone(waiters) and not is_starting and answered < dialled:
                    self.stop()
                    self._start(command)
                fcntl.flock(waiters, fcntl.LOCK_SH)
            yield

    def stop(self) -> None:
        # The lock shows that the pid is still the command's.
        if self.is_running():
            pid = json.loads(self._record.read_bytes())["pid"]
            processes.end(lambda: processes.with_descendants({pid}) if self.is_running() else set())

    def _start(self, command: str) -> None:
        files.write(self._exit, "")
        self.log.unlink(missing_ok=True)
        with files.locked(self._running) as lock, open(self.log, "ab", opener=files.private_opener) as log:
            runner = subprocess.Popen(
                ["/bin/sh", "-c", _RUNNER, "sh", command, self._exit],
                env=caller.outside_session() | {"HANDOFF_WORKSTATION": self.name},
                cwd=Path.home(),
                stdin=lock,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
            files.write(self._record, json.dumps({"version": 1, "pid": runner.pid}))


def _modified(path: Path) -> float:
    return path.stat().st_mtime if path.exists() else 0.0


def _is_alone(waiters: BinaryIO) -> bool:
    """Return whether no other process holds this file's shared lock."""
    with suppress(BlockingIOError):
        fcntl.flock(waiters, fcntl.LOCK_EX | fcntl.LOCK_NB)
        return True
    return False
