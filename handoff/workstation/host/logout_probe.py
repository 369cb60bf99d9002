"""Proving that what a login starts outlives it. It takes seconds, so `enroll` and `doctor` do it for `start`."""

from __future__ import annotations

import json
import os
import time
from pathlib import Path
from typing import TYPE_CHECKING

from handoff.store.workstation_journal import WorkstationJournal
from handoff.system import build, dirs, files, login, processes
from handoff.system.birth import birth

if TYPE_CHECKING:
    from handoff.core import messages

_GLANCE_SECONDS = 0.15
_LOGIN_SECONDS = 60


def _proof() -> Path:
    return dirs.data() / "logout.json"


def is_proved() -> bool:
    return _proof().exists()


def seconds_to_survive() -> float:
    """How long a pane must outlive the login that made it."""
    return _GLANCE_SECONDS if is_proved() else login.PROOF_SECONDS


def begin(_: WorkstationJournal, __: messages.BeginProbe) -> None:
    """Start a probe as a multiplexer's server would be started. The laptop then ends this login."""
    _proof().unlink(missing_ok=True)
    command = build.role_command("probe", str(os.getpid()), birth(os.getpid()) or "")
    with files.locked(dirs.state() / "probe.lock") as lock:
        processes.detach([*login.outside_login(), *command], descriptors=[lock])


def main(pid: str, born: str) -> None:
    """The probe. It holds the lock for as long as it lives."""
    deadline = time.monotonic() + _LOGIN_SECONDS
    while birth(int(pid)) == born:
        if time.monotonic() > deadline:
            return
        time.sleep(0.05)
    time.sleep(login.PROOF_SECONDS)
    files.write(_proof(), json.dumps({"version": 1}))


def survived(_: WorkstationJournal, __: messages.AwaitProbe) -> bool:
    with files.locked(dirs.state() / "probe.lock"):
        return is_proved()
