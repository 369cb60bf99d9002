"""Installing the user service that reopens sessions when the workstation starts, for `reopen_at_boot`.

It is a systemd unit on Linux and a launchd agent on a Mac. Neither needs root.
"""

from __future__ import annotations

import getpass
import plistlib
import shutil
import subprocess
import sys
from pathlib import Path

from handoff.core.errors import Notice
from handoff.system import dirs, files

_UNIT = """\
# Written by `handoff enroll`.
[Unit]
Description=Reopen the sessions that were handed to this machine

[Service]
Type=oneshot
ExecStart={command}
# The multiplexer that it starts must live on.
RemainAfterExit=yes
KillMode=process

[Install]
WantedBy=default.target
"""


def _paths() -> list[Path]:
    """List the service's files: its definition, and for systemd the link that enables it."""
    if sys.platform == "darwin":
        return [Path.home() / "Library/LaunchAgents/handoff.reopen.plist"]
    units = dirs.base("XDG_CONFIG_HOME") / "systemd/user"
    return [units / "handoff.service", units / "default.target.wants/handoff.service"]


def installed() -> bool:
    """Return whether the service is installed and enabled."""
    return _paths()[-1].exists()


def install(argv: list[str]) -> Notice | None:
    """Install the service to run this command. Return a warning if it will not run before the user logs in."""
    if sys.platform == "darwin":
        job = {"Label": _paths()[0].stem, "ProgramArguments": argv, "RunAtLoad": True, "AbandonProcessGroup": True}
        files.write(_paths()[0], plistlib.dumps(job).decode(), 0o644)
        return _late("A Mac starts a user's services only at a login on its desktop.", "Turn on automatic login there.")
    unit, link = _paths()
    escapes = str.maketrans({"\\": "\\\\", '"': '\\"', "%": "%%", "$": "$$"})
    files.write(unit, _UNIT.format(command=" ".join(f'"{word.translate(escapes)}"' for word in argv)), 0o644)
    if not link.is_symlink():
        dirs.private(link.parent)
        link.symlink_to(unit)
    lingering = ["loginctl", "--no-ask-password", "enable-linger"]
    if shutil.which("loginctl"):
        result = subprocess.run(lingering, stdin=subprocess.DEVNULL, capture_output=True)
        if result.returncode == 0:
            return None
    hint = f"If it runs systemd, have `sudo loginctl enable-linger {getpass.getuser()}` run there."
    return _late("The workstation does not start your services before you log in.", hint)


def _late(message: str, hint: str) -> Notice:
    return Notice("service_late", f"{message} Until then no session is reopened.", hint)


def remove() -> None:
    """Delete the service's files."""
    for path in _paths():
        path.unlink(missing_ok=True)
