"""Running the user's start-up files as a terminal would, to learn the environment that they leave.

Most run to their end, and then one start of the shell is all it takes. The others are followed as far as the user
would get by hand:

- They start another shell. Then that one is asked, with the variables so far.
- They enter a multiplexer, or exit. They are run again as in one of its panes, where they usually go further.
- They ask something. The terminal answers with the end of its input. If they wait for a key, they are run without one.
- They hang. The command that they wait for is ended, and if that does not help, the variables so far count.

Nothing is ever typed into the terminal, since a program there might pass it on to a session of the user's.
"""

from __future__ import annotations

import fcntl
import hashlib
import json
import os
import re
import select
import shutil
import signal
import subprocess
import tempfile
import termios
import time
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from handoff.system import dirs, files, processes, shell_hooks

# How long the shell may take, and one command in its files.
SHELL_SECONDS = 15.0
COMMAND_SECONDS = 8.0
# The same, for one that has already hung twice in a row today.
_KNOWN_SHELL_SECONDS = 1.5
_KNOWN_COMMAND_SECONDS = 0.5
_THE_SHELL = "shell"
# A terminal that stays raw for this long waits for a key.
_KEY_SECONDS = 0.1
_MOST_STARTS = 5
# A terminal's ordinary line discipline has the number 0, as a C int.
_USUAL_DISCIPLINE = bytes(4)
# No folder can be made there. So a tmux that the hooks miss, as in a script, neither starts a server nor finds one.
_NO_TMUX = {"TMUX_TMPDIR": "/dev/null"}
# What start-up files look at to learn whether they run in a multiplexer already.
_IN_A_PANE = {
    "TMUX": "/dev/null/default,0,0",
    "TERM": "screen-256color",
    "TERM_PROGRAM": "tmux",
    "STY": "0.handoff",
    "ZELLIJ": "0",
    "ZELLIJ_SESSION_NAME": "handoff",
    "HERDR_ENV": "1",
}


@dataclass(frozen=True)
class _Start:
    """One way to start a shell."""

    shell: str
    has_terminal: bool = True
    is_in_pane: bool = False
    stops_at_exec: bool = True


class _Stalls:
    """Counts what has hung in the last logins, so that not every command of the user's has to wait for it."""

    def __init__(self) -> None:
        self._file = dirs.cache() / "login-stalls.json"
        self._before: dict[str, int] = {}
        self._now: set[str] = set()
        with suppress(OSError, ValueError):
            if time.time() - self._file.stat().st_mtime < 86400:
                self._before = json.loads(self._file.read_bytes())

    def is_known(self, name: str) -> bool:
        """Return whether this has hung twice in a row. Once may have been a slow network."""
        return self._before.get(name, 0) >= 2

    def add(self, name: str) -> None:
        """Note that this has hung."""
        self._now.add(name)

    def save(self) -> None:
        """Store this login's count. A file that does not change ages, so the full wait is given again each day."""
        counts = {name: min(2, self._before.get(name, 0) + 1) for name in sorted(self._now)}
        if counts != self._before:
            with suppress(OSError):
                files.write(self._file, json.dumps(counts))


def environment_of(shell: str, environment: dict[str, str]) -> tuple[dict[str, str], bool]:
    """Return the variables that a login with this shell ends up with, and whether no wait for them was cut short."""
    start = _Start(shell)
    asked = {Path(shell).name}
    stalls = _Stalls()
    is_whole = False
    for _ in range(_MOST_STARTS):
        run = _Run(start, environment, stalls)
        reports = run.to_its_end()
        is_whole = bool(reports.environment) and not run.has_hung
        if reports.exec_words == [] and start.stops_at_exec:
            start = replace(start, stops_at_exec=False, has_terminal=False)
            continue
        environment = reports.environment or environment
        words = reports.exec_words or run.waiting_programs
        if "env" in [Path(word).name for word in words[:1]]:
            environment = environment | dict(word.split("=", 1) for word in words if re.match(r"\w+=", word))
        if other := _other_shell(words, asked, environment):
            asked.add(Path(other).name)
            start = _Start(other, is_in_pane=start.is_in_pane)
        elif run.has_hung or (reports.is_finished and not reports.has_attached):
            break
        elif start.has_terminal and (run.wants_a_key or not reports.environment):
            start = replace(start, has_terminal=False)
        elif not start.is_in_pane:
            start = replace(start, is_in_pane=True)
        else:
            break
    stalls.save()
    return environment, is_whole


def _other_shell(words: list[str], asked: set[str], environment: dict[str, str]) -> str | None:
    """Return the path of a shell among these words that has not been asked yet."""
    shells = (word for word in words if Path(word).name in set(shell_hooks.NAMES) - asked)
    return shutil.which(next(shells, ""), path=environment.get("PATH"))


class _Run:
    """One start of a shell, watched until it ends."""

    def __init__(self, start: _Start, environment: dict[str, str], stalls: _Stalls) -> None:
        self._start = start
        self._environment = environment
        self._stalls = stalls
        # When each of the shell's children was first seen.
        self._seen: dict[int, float] = {}
        self.has_hung = False
        self.wants_a_key = False
        # The programs that ran when a key was waited for.
        self.waiting_programs: list[str] = []

    def to_its_end(self) -> shell_hooks.Reports:
        """Run the shell, and return its reports, without the variables that were only lent to it."""
        start = self._start
        # Through files: a job that a start-up file leaves behind would hold a pipe open.
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as name, _Terminal(start.has_terminal) as terminal:
            folder = Path(name)
            argv, lent = shell_hooks.command(start.shell, self._environment, folder, start.stops_at_exec)
            lent |= _NO_TMUX | {"TERM": "xterm-256color"} | (_IN_A_PANE if start.is_in_pane else {})
            if terminal.name:
                # Opening it by name makes it the controlling terminal, without which fish gives up at a `read`.
                argv = ["/bin/sh", "-c", ': < "$0"; exec "$@"', terminal.name, *argv]
            # A shell that cannot be started reports nothing.
            with suppress(FileNotFoundError, PermissionError):
                streams: dict[str, Any] = dict.fromkeys(("stdin", "stdout", "stderr"), terminal.descriptor)
                shell = subprocess.Popen(argv, env=self._environment | lent, start_new_session=True, **streams)
                self._watch(shell, terminal)
            reports = shell_hooks.read(folder)
        # One that names the terminal, such as GPG_TTY, would soon name somebody else's.
        found = {name: value for name, value in reports.environment.items() if value != terminal.name}
        for name in (name for name, value in lent.items() if found.get(name) == value or (found and name == "TERM")):
            found.pop(name, None)
            if name in self._environment:
                found[name] = self._environment[name]
        return replace(reports, environment=found)

    def _watch(self, shell: subprocess.Popen[bytes], terminal: _Terminal) -> None:
        began = time.monotonic()
        limit = _KNOWN_SHELL_SECONDS if self._stalls.is_known(_THE_SHELL) else SHELL_SECONDS
        next_look = began + 0.1
        while shell.poll() is None:
            terminal.discard_output(0.005)
            now = time.monotonic()
            self.wants_a_key = terminal.raw_for() > _KEY_SECONDS
            self.has_hung = now > began + limit
            if self.has_hung:
                self._stalls.add(_THE_SHELL)
            if self.wants_a_key or self.has_hung:
                self._hang_up(shell, terminal)
            elif now > next_look:
                self._end_hung_command(shell.pid)
                next_look = time.monotonic() + 0.2

    def _end_hung_command(self, shell: int) -> None:
        """End the command that the shell waits for, if it has had its time. Any older child is a background job."""
        children = [process for process in processes.own() if process.parent == shell]
        now = time.monotonic()
        self._seen = {child.pid: self._seen.get(child.pid, now) for child in children}
        if not children:
            return
        youngest = max(children, key=lambda child: (self._seen[child.pid], child.pid))
        # A command line may hold a secret.
        name = hashlib.sha256(ascii(youngest.argv).encode()).hexdigest()[:16]
        if now - self._seen[youngest.pid] > (
            _KNOWN_COMMAND_SECONDS if self._stalls.is_known(name) else COMMAND_SECONDS
        ):
            self._stalls.add(name)
            _kill(processes.with_descendants({youngest.pid}))

    def _hang_up(self, shell: subprocess.Popen[bytes], terminal: _Terminal) -> None:
        """End the shell as a closed terminal would, which makes its hooks report."""
        below = processes.descendants([shell.pid])
        if self.wants_a_key:
            running = filter(None, [processes.find(shell.pid), *below])
            self.waiting_programs = [process.argv[0].removeprefix("-") for process in running]
        shell.send_signal(signal.SIGHUP)
        _kill({process.pid for process in below})
        end = time.monotonic() + 0.5
        while shell.poll() is None and time.monotonic() < end:
            terminal.discard_output(0.005)
        if shell.poll() is None:
            _kill(processes.with_descendants({shell.pid}))
            shell.wait()


def _kill(pids: set[int]) -> None:
    for pid in pids:
        with suppress(ProcessLookupError, PermissionError):
            os.kill(pid, signal.SIGKILL)


class _Terminal:
    """A terminal at which every read meets the end of the input. If none is wanted or to be had, it is /dev/null."""

    def __init__(self, is_wanted: bool) -> None:
        self._ends: tuple[int, ...] = ()
        self._raw_since: float | None = None
        if is_wanted:
            with suppress(OSError):
                self._ends = os.openpty()
        self.descriptor = self._ends[1] if self._ends else subprocess.DEVNULL
        self.name = os.ttyname(self.descriptor) if self._ends else None
        if self._ends:
            termios.tcsetwinsize(self.descriptor, (24, 80))
            self.raw_for()

    def __enter__(self) -> _Terminal:
        return self

    def __exit__(self, *_: object) -> None:
        for end in self._ends:
            os.close(end)

    def discard_output(self, seconds: float) -> None:
        """Wait this long at most for output, and drop it, so that no writer blocks."""
        if select.select(self._ends[:1], [], [], seconds)[0]:
            with suppress(OSError):
                os.read(self._ends[0], 1 << 16)

    def raw_for(self) -> float:
        """Return for how long a program has had the terminal wait for single keys. Undo any wait for whole lines."""
        if not self._ends:
            return 0
        with suppress(termios.error, OSError):
            modes = termios.tcgetattr(self.descriptor)
            local_flags, characters = modes[3], modes[6]
            if local_flags & termios.ICANON:
                modes[3] = local_flags & ~termios.ICANON
                characters[termios.VMIN] = characters[termios.VTIME] = 0
                termios.tcsetattr(self.descriptor, termios.TCSANOW, modes)
                # On Linux a read that has begun keeps waiting for its line, until the line discipline is set anew.
                fcntl.ioctl(self.descriptor, termios.TIOCSETD, _USUAL_DISCIPLINE)
            elif characters[termios.VMIN]:
                self._raw_since = self._raw_since or time.monotonic()
                return time.monotonic() - self._raw_since
        self._raw_since = None
        return 0
