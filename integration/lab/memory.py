"""The peak memory of handoff's own processes."""

from __future__ import annotations

import re
import threading
from contextlib import suppress
from pathlib import Path

from integration.lab.pair import Lab

_ROLES = {
    "--as-worker": "worker",
    "eval(open(0": "endpoint",
    "--as-launcher": "launcher",
    "core.hooksPath=/dev/null": "git",
}


class PeakMemory:
    """A context that records in `megabytes` the peak memory of each kind of handoff's processes."""

    def __init__(self, lab: Lab) -> None:
        self.megabytes: dict[str, float] = {}
        self._lab, self._stop = lab, threading.Event()
        self._thread = threading.Thread(target=self._sample)

    def __enter__(self) -> PeakMemory:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._stop.set()
        self._thread.join()

    def _sample(self) -> None:
        """Read the peaks until stopped. The kernel keeps them, so only a process's last moment can be missed."""
        while not self._stop.wait(0.1):
            for process in self._lab.laptop.processes() + self._lab.workstation.processes():
                with suppress(OSError, TypeError):
                    command = Path(f"/proc/{process.pid}/cmdline").read_text(errors="replace")
                    peak = int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())[1]) / 1000
                    for role in (role for word, role in _ROLES.items() if word in command):
                        self.megabytes[role] = max(peak, self.megabytes.get(role, 0))
