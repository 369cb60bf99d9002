"""Getting the user's own environment on the workstation, and keeping processes alive after a logout.

A plain SSH command lacks what the user's start-up files set, such as the PATH to the agent and its keys. And systemd's
logind can be set to end every process of a login when that login ends.
"""

from __future__ import annotations

import functools
import getpass
import json
import os
import pwd
import shutil
import subprocess
from contextlib import suppress
from pathlib import Path

from handoff.core.errors import Notice
from handoff.system import dirs, files, login_shell, ssh_agent

# Some servers end a login's processes only a while after the logout.
PROOF_SECONDS = 3.0
_OF_THIS_LOGIN = (
    *("SSH_CLIENT", "SSH_CONNECTION", "SSH_TTY", "SSH_TUNNEL"),
    *("SSH_ORIGINAL_COMMAND", "SSH_USER_AUTH", "SSH_AUTH_INFO"),
    *("TMUX_PANE", "HERDR_ENV", "HERDR_PANE_ID", "HERDR_TAB_ID", "HERDR_WORKSPACE", "XDG_SESSION_"),
)
_OF_THIS_SHELL = ("_", "SHLVL", "PWD", "OLDPWD", "PS1", "TMUX")


def _without_login(environment: dict[str, str]) -> dict[str, str]:
    """Return the environment without the variables that belong to one login or one shell."""
    return {
        name: value
        for name, value in ssh_agent.only_own(environment).items()
        if not name.startswith(_OF_THIS_LOGIN) and name not in _OF_THIS_SHELL
    }


def adopt(environment: dict[str, str]) -> None:
    """Replace this process's environment."""
    os.environ.clear()
    os.environ.update(environment)


def shell() -> str:
    """Return the user's login shell."""
    return pwd.getpwuid(os.getuid()).pw_shell


def interactive_environment() -> dict[str, str]:
    """Return the environment that a terminal here would have, without what belongs to this SSH login."""
    plain = _without_login(dict(os.environ))
    if "SSH_CONNECTION" in os.environ:
        # The server may be one whose forwarding we do not recognise. A profile that has an agent sets it again.
        plain.pop(ssh_agent.SOCKET, None)
    environment, is_whole = login_shell.environment_of(plain.get("SHELL") or "/bin/sh", plain)
    # A shell that is too slow just once must not send this login to another, empty journal.
    remembered = dirs.data() / "folders.json"
    if is_whole:
        folders = {name: environment[name] for name in dirs.variables() if name in environment}
        with suppress(OSError):
            files.write(remembered, json.dumps({"version": 1, "folders": folders}))
    elif remembered.exists():
        environment |= json.loads(remembered.read_bytes())["folders"]
    return {"LANG": "C.UTF-8"} | _without_login(environment)


def keychain_is_locked() -> bool:
    """Return whether this is a Mac whose Keychain is locked, as it is for a login over SSH."""
    if not shutil.which("security"):
        return False
    asked = subprocess.run(["security", "show-keychain-info"], stdin=subprocess.DEVNULL, capture_output=True)
    return b"User interaction is not allowed" in asked.stderr


def _logind(interface: str, path: str, name: str) -> str:
    """Return a property of logind as `busctl` prints it, or nothing if there is no logind."""
    with suppress(OSError, subprocess.TimeoutExpired):
        command = ["busctl", "get-property", "org.freedesktop.login1", f"/org/freedesktop/login1{path}"]
        command += [f"org.freedesktop.login1.{interface}", name]
        return subprocess.run(command, capture_output=True, text=True, timeout=5, stdin=subprocess.DEVNULL).stdout
    return ""


@functools.cache
def kills_at_logout() -> bool:
    """Return whether logind ends this user's processes with the login that started them."""
    if "true" not in _logind("Manager", "", "KillUserProcesses"):
        return False
    user = f'"{getpass.getuser()}"'
    only = _logind("Manager", "", "KillOnlyUsers")
    if user in _logind("Manager", "", "KillExcludeUsers"):
        return False
    return user in only or '"' not in only


def _lingers() -> bool:
    """Return whether this user's systemd keeps running with nobody logged in, and can be given a process."""
    return "true" in _logind("User", f"/user/_{os.getuid()}", "Linger") and bool(shutil.which("systemd-run"))


def outside_login() -> list[str]:
    """Return the words to put before a server's command, so that logind does not end it at logout."""
    return ["systemd-run", "--user", "--scope", "--quiet", "--"] if kills_at_logout() and _lingers() else []


def logout_problem() -> Notice | None:
    """Return the error to report if no process can outlive a login here, or else None."""
    return ended_at_logout() if kills_at_logout() and not _lingers() else None


def doomed_with_login() -> bool:
    """Return whether this process will be ended with a login, such as the one that started the user's tmux."""
    # From 3.4, tmux gives each pane a scope of its own. The pane still ends with the server, which is our parent.
    return any("/session-" in _cgroup(pid) for pid in (os.getpid(), os.getppid())) and kills_at_logout()


def _cgroup(pid: int) -> str:
    with suppress(OSError):
        return Path(f"/proc/{pid}/cgroup").read_text()
    return ""


def ended_at_logout() -> Notice:
    """Return the error for a workstation that ends the agent at logout."""
    return Notice(
        "ended_at_logout",
        "The workstation ends a login's processes at logout, so the agent would stop when the laptop closes.",
        "Run `loginctl enable-linger` there and stop any tmux or herdr that a login started, or ask for "
        "KillUserProcesses=no.",
    )
