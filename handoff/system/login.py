"""The user's own environment on the workstation, and what happens to it at logout."""

from __future__ import annotations

import functools
import getpass
import json
import os
import pwd
import shutil
import signal
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

from handoff.core.errors import Notice
from handoff.system import dirs, files

SHELL_SECONDS = 15
# Some servers end a login's processes only a while after the logout.
PROOF_SECONDS = 3.0
_OF_THIS_LOGIN = ("SSH_", "TMUX_PANE", "HERDR_ENV", "HERDR_PANE_ID", "HERDR_TAB_ID", "HERDR_WORKSPACE", "XDG_SESSION_")
_OF_THIS_SHELL = ("_", "SHLVL", "PWD", "OLDPWD", "PS1", "TMUX", "HANDOFF_ENVIRONMENT")


def _without_login(environment: dict[str, str]) -> dict[str, str]:
    return {
        name: value
        for name, value in environment.items()
        if not name.startswith(_OF_THIS_LOGIN) and name not in _OF_THIS_SHELL
    }


def adopt(environment: dict[str, str]) -> None:
    os.environ.clear()
    os.environ.update(environment)


def shell() -> str:
    return pwd.getpwuid(os.getuid()).pw_shell


def interactive_environment() -> dict[str, str]:
    """What a terminal here would have, less everything that belongs to this SSH login."""
    plain = _without_login(dict(os.environ))
    shell = plain.get("SHELL") or "/bin/sh"
    environment = _ask(shell, ["-l", "-i"], plain)
    answered = bool(environment)
    environment = environment or _ask(shell, ["-l"], plain) or plain
    # A profile that does not read .bashrc hides what a new terminal window gets.
    if Path(shell).name == "bash" and not _profile_reads_bashrc():
        environment = _ask(shell, ["-i"], environment) or environment
    # A shell that is too slow just once must not send this login to another, empty journal.
    remembered = dirs.data() / "folders.json"
    if answered:
        folders = {name: environment[name] for name in dirs.variables() if name in environment}
        with suppress(OSError):
            files.write(remembered, json.dumps({"version": 1, "folders": folders}))
    elif remembered.exists():
        environment |= json.loads(remembered.read_bytes())["folders"]
    return {"LANG": "C.UTF-8"} | _without_login(environment)


def _profile_reads_bashrc() -> bool:
    profiles = [Path.home() / name for name in (".bash_profile", ".bash_login", ".profile")]
    return next((b"bashrc" in profile.read_bytes() for profile in profiles if profile.is_file()), False)


def _ask(shell: str, flags: list[str], environment: dict[str, str]) -> dict[str, str]:
    # Through a file: a job that a start-up file leaves behind would hold a pipe open.
    with tempfile.NamedTemporaryFile() as answer:
        process = subprocess.Popen(
            [shell, *flags, "-c", '/usr/bin/env -0 >> "$HANDOFF_ENVIRONMENT"'],
            env=environment | {"HANDOFF_ENVIRONMENT": answer.name},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
        try:
            process.wait(SHELL_SECONDS)
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()
        return dict(pair.split("=", 1) for pair in os.fsdecode(answer.read()).split("\0") if "=" in pair)


def keychain_is_locked() -> bool:
    """A Mac unlocks it for a login at its desktop, and not for one over SSH."""
    if not shutil.which("security"):
        return False
    asked = subprocess.run(["security", "show-keychain-info"], stdin=subprocess.DEVNULL, capture_output=True)
    return b"User interaction is not allowed" in asked.stderr


def _logind(interface: str, path: str, name: str) -> str:
    with suppress(OSError, subprocess.TimeoutExpired):
        command = ["busctl", "get-property", "org.freedesktop.login1", f"/org/freedesktop/login1{path}"]
        command += [f"org.freedesktop.login1.{interface}", name]
        return subprocess.run(command, capture_output=True, text=True, timeout=5, stdin=subprocess.DEVNULL).stdout
    return ""


@functools.cache
def kills_at_logout() -> bool:
    """Whether logind ends this user's processes with the login that started them."""
    if "true" not in _logind("Manager", "", "KillUserProcesses"):
        return False
    user, only = f'"{getpass.getuser()}"', _logind("Manager", "", "KillOnlyUsers")
    if user in _logind("Manager", "", "KillExcludeUsers"):
        return False
    return user in only or '"' not in only


def _lingers() -> bool:
    return "true" in _logind("User", f"/user/_{os.getuid()}", "Linger") and bool(shutil.which("systemd-run"))


def outside_login() -> list[str]:
    """What to put before a server's command so that logind leaves it alone."""
    return ["systemd-run", "--user", "--scope", "--quiet", "--"] if kills_at_logout() and _lingers() else []


def logout_problem() -> Notice | None:
    return ended_at_logout() if kills_at_logout() and not _lingers() else None


def doomed_with_login() -> bool:
    """Whether this process belongs to a login that will take it along, such as the one that started the user's tmux."""
    cgroup = Path("/proc/self/cgroup")
    return cgroup.exists() and "/session-" in cgroup.read_text() and kills_at_logout()


def ended_at_logout() -> Notice:
    return Notice(
        "ended_at_logout",
        "The workstation ends a login's processes at logout, so the agent would stop when the laptop closes.",
        "Run `loginctl enable-linger` there and stop any tmux or herdr that a login started, or ask for "
        "KillUserProcesses=no.",
    )
