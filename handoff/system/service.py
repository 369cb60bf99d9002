"""handoff's two user services: one reopens sessions when a workstation starts, and one watches a laptop's lid.

Each is a systemd unit on Linux and a launchd agent on a Mac. Neither needs root.
"""

from __future__ import annotations

import getpass
import os
import plistlib
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

from handoff.core.errors import Notice
from handoff.core.text import one_line
from handoff.system import dirs, files

_UNIT = """\
# Written by handoff.
[Unit]
Description={description}

[Service]
ExecStart={command}
{lifetime}
# What it starts must live on.
KillMode=process

[Install]
WantedBy=default.target
"""
_ESCAPES = str.maketrans({"\\": "\\\\", '"': '\\"', "%": "%%", "$": "$$", "\n": "\\n"})
_MANAGER_SECONDS = 30


@dataclass(frozen=True)
class Service:
    """One user service."""

    unit: str
    label: str
    description: str
    # Whether it runs all the time, and not just once.
    stays: bool

    def _paths(self) -> list[Path]:
        """List its files: its definition, and for systemd the link that enables it."""
        if sys.platform == "darwin":
            return [Path.home() / f"Library/LaunchAgents/{self.label}.plist"]
        units = dirs.base("XDG_CONFIG_HOME") / "systemd/user"
        return [units / self.unit, units / "default.target.wants" / self.unit]

    def is_installed(self) -> bool:
        """Return whether it is installed and enabled."""
        return self._paths()[-1].exists()

    def install(self, argv: list[str]) -> None:
        """Have the service manager run this command from its next start on."""
        if sys.platform == "darwin":
            job = {"Label": self.label, "ProgramArguments": argv, "RunAtLoad": True, "KeepAlive": self.stays}
            files.write(self._paths()[0], plistlib.dumps(job | {"AbandonProcessGroup": True}).decode(), 0o644)
            return
        unit, link = self._paths()
        command = " ".join(f'"{word.translate(_ESCAPES)}"' for word in argv)
        lifetime = "Restart=always\nRestartSec=5" if self.stays else "Type=oneshot\nRemainAfterExit=yes"
        files.write(unit, _UNIT.format(description=self.description, command=command, lifetime=lifetime), 0o644)
        if not link.is_symlink():
            dirs.private(link.parent)
            link.symlink_to(unit)

    def start(self) -> str:
        """Start it now, in place of one that runs. Return why that failed, or nothing."""
        if sys.platform == "darwin":
            self.stop()
            return _manage("launchctl", "bootstrap", f"gui/{os.getuid()}", str(self._paths()[0]))
        return _manage("systemctl", "--user", "daemon-reload") or _manage("systemctl", "--user", "restart", self.unit)

    def stop(self) -> None:
        """Stop it, if it runs."""
        if sys.platform == "darwin":
            _manage("launchctl", "bootout", f"gui/{os.getuid()}/{self.label}")
        else:
            _manage("systemctl", "--user", "stop", self.unit)

    def remove(self) -> None:
        """Delete its files."""
        for path in self._paths():
            path.unlink(missing_ok=True)
        if self.stays and sys.platform != "darwin":
            # Or systemd goes on showing the unit as enabled, and warns that it has changed.
            _manage("systemctl", "--user", "daemon-reload")


BOOT = Service("handoff.service", "handoff.reopen", "Reopen the sessions that were handed to this machine", stays=False)
LID = Service("handoff-lid.service", "handoff.lid", "Hand sessions off when the lid closes", stays=True)


def _manage(*argv: str) -> str:
    """Run a command of the service manager. Return why it failed, or nothing."""
    if not shutil.which(argv[0]):
        return f"there is no {argv[0]}"
    try:
        result = subprocess.run(
            argv, stdin=subprocess.DEVNULL, capture_output=True, errors="replace", timeout=_MANAGER_SECONDS
        )
    except subprocess.TimeoutExpired:
        return f"{argv[0]} did not answer"
    return (one_line(result.stderr.strip(), 300) or f"{argv[0]} failed") if result.returncode else ""


def start_at_boot() -> Notice | None:
    """Have the user's services start before any login. Return a warning if they will not."""
    if sys.platform == "darwin":
        return _late("A Mac starts a user's services only at a login on its desktop.", "Turn on automatic login there.")
    if not _manage("loginctl", "--no-ask-password", "enable-linger"):
        return None
    hint = f"If it runs systemd, have `sudo loginctl enable-linger {getpass.getuser()}` run there."
    return _late("The workstation does not start your services before you log in.", hint)


def _late(message: str, hint: str) -> Notice:
    return Notice("service_late", f"{message} Until then no session is reopened.", hint)
