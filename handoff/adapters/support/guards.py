"""Running a user's guard, and telling a verdict from a crash.

Agents let a call through when its guard crashes. So each guard is tried before the fence, and runs under watch there.
"""

from __future__ import annotations

import os
import re
import shutil
import signal
import subprocess
from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple

from handoff.core.readback import Guard, Outcome
from handoff.core.text import one_line
from handoff.system import deadlines

# However long the agent would wait for a guard, the user is waiting for the verdict.
TRIAL_SECONDS = 20
_LACKS = re.compile(
    r"No such file|: not found|command not found|[Cc]an(no|')t (open|find (module|package))|Could not open|ENOENT"
    r"|ModuleNotFoundError|ImportError|bad interpreter|Traceback \(most recent call last\)"
)
_DECISION = re.compile(r'"(?:permissionDecision|decision|behavior)"\s*:\s*"(deny|block|ask)"|"continue"\s*:\s*(false)')


class Run(NamedTuple):
    """How one run of a guard ended, and what it printed."""

    outcome: Outcome
    output: bytes
    errors: bytes


def run(command: str, call: bytes, seconds: float, cwd: str, environment: Mapping[str, str]) -> Run:
    """Give a guard one call, and end it if it takes too long."""
    shell = shutil.which("bash") or "/bin/sh"
    pipe = subprocess.PIPE
    with subprocess.Popen(
        [shell, "-c", command], cwd=cwd, env=environment, stdin=pipe, stdout=pipe, stderr=pipe, process_group=0
    ) as guard:
        try:
            with deadlines.current().interrupting(lambda: _kill_group(guard.pid)):
                output, errors = guard.communicate(call, seconds)
        except subprocess.TimeoutExpired:
            _kill_group(guard.pid)
            return Run(Outcome(status=None), b"", b"")
    return Run(
        _outcome(guard.returncode, output.decode(errors="replace"), errors.decode(errors="replace")), output, errors
    )


def _kill_group(pid: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(pid, signal.SIGKILL)


def _outcome(status: int, output: str, errors: str) -> Outcome:
    """Return what a guard decided, and what it lacked if it crashed, in a form that two machines can compare."""
    named = _DECISION.search(output)
    if status == 2:
        decision = "deny"
    elif named is None:
        decision = ""
    else:
        decision = "ask" if named[1] == "ask" else "deny"
    lines = [line for line in errors.splitlines() if line.strip()]
    lacking = [line for line in lines if _LACKS.search(line) and not line.startswith("Traceback")]
    said = "".join(lacking[:1] or lines[-1:])
    # Shells differ in the words before the name, and machines in their folders.
    complaint = re.sub(r"^\S*sh: (line )?|[^\s'\"]*/|\d+", "", said) if _LACKS.search(errors) else ""
    return Outcome(status, decision, complaint[:200], one_line(said, 200))


def try_out(guard: Guard, environment: Mapping[str, str]) -> Outcome:
    """Give a guard its harmless call."""
    variables = {**environment, **guard.variables, "PWD": guard.cwd}
    return run(guard.command, guard.call.encode(), min(guard.seconds, TRIAL_SECONDS), guard.cwd, variables).outcome
