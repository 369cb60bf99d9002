"""Proving that what a login starts outlives it. It takes seconds, so `enroll` and `doctor` do it in advance."""

from __future__ import annotations

import json
import os
import subprocess
import time
from contextlib import suppress
from pathlib import Path

from handoff.core import messages
from handoff.store.workstation_journal import WorkstationJournal
from handoff.system import build, dirs, files, login, processes
from handoff.system.birth import birth

_GLANCE_SECONDS = 0.15
_LOGIN_SECONDS = 60


def _proof() -> Path:
    return dirs.data() / "logout.json"


def is_proved() -> bool:
    """Return whether a probe has outlived its login on this machine."""
    return _proof().exists()


def seconds_to_survive() -> float:
    """Return how long a pane must outlive the login that made it."""
    return _GLANCE_SECONDS if is_proved() else login.PROOF_SECONDS


def begin(_: WorkstationJournal, __: messages.BeginProbe) -> None:
    """Start a probe as a multiplexer's server would be started. The laptop then ends this login."""
    _proof().unlink(missing_ok=True)
    command = build.role_command("probe", str(os.getpid()), birth(os.getpid()) or "")
    with files.locked(dirs.state() / "probe.lock") as lock, suppress(subprocess.CalledProcessError):
        # It must have left the login before that ends. One that cannot leaves no proof.
        processes.detach(command, descriptors=[lock], through=login.outside_login())


def main(pid: str, born: str) -> None:
    """Be the probe: wait for the login to end, live on, and write the proof. The lock is held meanwhile."""
    deadline = time.monotonic() + _LOGIN_SECONDS
    while birth(int(pid)) == born:
        if time.monotonic() > deadline:
            return
        time.sleep(0.05)
    time.sleep(login.PROOF_SECONDS)
    files.write(_proof(), json.dumps({"version": 1}))


def survived(_: WorkstationJournal, __: messages.AwaitProbe) -> bool:
    """Wait for the probe to end, and return whether it has outlived its login."""
    with files.locked(dirs.state() / "probe.lock"):
        return is_proved()
