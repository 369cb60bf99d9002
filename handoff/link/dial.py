"""One `ssh` process on its way to the endpoint.

A login is the longest wait of a handoff, so `start` dials before it does anything else and passes the dial on to its
worker. That is why it is held by pid and descriptors.
"""

from __future__ import annotations

import os
import signal
import subprocess
import tempfile
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple

from handoff.link import bootstrap, shared_login, ssh
from handoff.store.workstations import Workstation
from handoff.system.birth import birth

# Kept so that each is reaped once it has ended.
_children: list[subprocess.Popen[bytes]] = []


class Dial(NamedTuple):
    pid: int
    born: str | None
    requests: int
    replies: int
    complaints: int
    began: float

    @classmethod
    def start(cls, workstation: Workstation, environment: Mapping[str, str] | None = None) -> Dial:
        shared_login.ensure(workstation)
        command = ssh.command(workstation, bootstrap.REMOTE_COMMAND)
        (stdin, requests), (replies, stdout) = os.pipe(), os.pipe()
        with tempfile.TemporaryFile() as complaints, open(stdin, "rb"), open(stdout, "wb"):
            process = subprocess.Popen(
                command, env=environment, stdin=stdin, stdout=stdout, stderr=complaints, start_new_session=True
            )
            _children[:] = [*(child for child in _children if child.poll() is None), process]
            return cls(process.pid, birth(process.pid), requests, replies, os.dup(complaints.fileno()), time.time())

    @property
    def descriptors(self) -> tuple[int, int, int]:
        return self.requests, self.replies, self.complaints

    def running(self) -> bool:
        return self.born is not None and birth(self.pid) == self.born

    def end(self, number: int = signal.SIGTERM) -> None:
        if self.running():
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)
