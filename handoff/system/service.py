"""A service of this user's that runs one command when the machine starts. It needs no root."""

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
    """The definition, and for systemd the link that enables it."""
    if sys.platform == "darwin":
        return [Path.home() / "Library/LaunchAgents/handoff.reopen.plist"]
    units = dirs.base("XDG_CONFIG_HOME") / "systemd/user"
    return [units / "handoff.service", units / "default.target.wants/handoff.service"]


def installed() -> bool:
    return _paths()[-1].exists()


def install(argv: list[str]) -> Notice | None:
    """Gives the reason why it will not run before the user logs in, if there is one."""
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
    if (
        shutil.which("loginctl")
        and not subprocess.run(lingering, stdin=subprocess.DEVNULL, capture_output=True).returncode
    ):
        return None
    hint = f"If it runs systemd, have `sudo loginctl enable-linger {getpass.getuser()}` run there."
    return _late("The workstation does not start your services before you log in.", hint)


def _late(message: str, hint: str) -> Notice:
    return Notice("service_late", f"{message} Until then no session is reopened.", hint)


def remove() -> None:
    for path in _paths():
        path.unlink(missing_ok=True)
