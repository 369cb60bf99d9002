"""Building the `ssh` commands that reach a workstation, and explaining why one failed.

They run the user's own `ssh` with their whole configuration, except what would carry anything across: agent forwarding,
variables and ports. The host key must be the one that was pinned when the workstation was enrolled.
"""

from __future__ import annotations

import hashlib
import json
import os
import re
import shutil
from pathlib import Path

from handoff.core.errors import Failure, LinkLost
from handoff.core.text import one_line
from handoff.store.workstations import Workstation
from handoff.system import dirs, files

PIN_NAME = "handoff-workstation"
CONNECT_SECONDS = 10

# The first value given wins, and `-F` reaches jump hosts too. SendEnv alone adds up, so it is cleared last.
_BEFORE = """\
# Written by handoff.
ForwardAgent no
ForwardX11 no
GSSAPIDelegateCredentials no
ClearAllForwardings yes
Tunnel no
PermitLocalCommand no
RemoteCommand none
SetEnv HANDOFF=1
ConnectionAttempts 1
ServerAliveInterval 3
ServerAliveCountMax 3
"""
_AFTER = "Match all\nSendEnv -*\n"
_PINNED = (
    f"HostKeyAlias={PIN_NAME}",
    "GlobalKnownHostsFile=/dev/null",
    "CheckHostIP=no",
    "UpdateHostKeys=no",
    "HashKnownHosts=no",
    "VerifyHostKeyDNS=no",
    "NoHostAuthenticationForLocalhost=no",
    # A shared connection would skip the pin, and bring its own forwarded agent.
    "ControlPath=none",
    "ControlMaster=no",
    "ControlPersist=no",
    # A quieter log level would hide the server's banner.
    "LogLevel=INFO",
)


def _quoted(path: Path) -> str:
    return '"' + str(path).replace("\\", "\\\\").replace('"', '\\"') + '"'


def plain(workstation: Workstation, *options: str, prompts: bool = False) -> list[str]:
    """Return the command up to and including the host, without the pinned key. With `prompts`, ssh may ask the user."""
    if not shutil.which("ssh"):
        raise Failure("ssh_missing", "The `ssh` program is not installed.", "Install OpenSSH's client.")
    config = dirs.state() / ("ssh/config-prompting" if prompts else "ssh/config")
    includes = (Path.home() / ".ssh/config", Path("/etc/ssh/ssh_config"))
    batch = f"BatchMode {'no' if prompts else 'yes'}\n"
    files.write(config, _BEFORE + batch + "".join(f"Include {_quoted(path)}\n" for path in includes) + _AFTER)
    user = ["-l", workstation.user] if workstation.user else []
    port = ["-p", str(workstation.port)] if workstation.port else []
    return ["ssh", "-F", str(config), *options, *user, *port, "--", workstation.host]


def with_keys(workstation: Workstation, known_hosts: Path, *options: str, prompts: bool = False) -> list[str]:
    """Return the command up to the host, trusting only the host keys in this file."""
    named = _quoted(known_hosts).replace("%", "%%")
    settings = (*_PINNED, f"UserKnownHostsFile={named}", f"ConnectTimeout={CONNECT_SECONDS}")
    return plain(workstation, *options, *(f"-o{setting}" for setting in settings), prompts=prompts)


def pinned(workstation: Workstation, *options: str, prompts: bool = False) -> list[str]:
    """Return the command up to the host, trusting only the workstation's pinned key."""
    pin = dirs.state() / "ssh" / hashlib.sha256(workstation.host_key.encode()).hexdigest()[:16]
    files.write(pin, f"{PIN_NAME} {workstation.host_key}\n")
    shared = []
    if workstation.asks:
        socket = _quoted(socket_path(workstation)).replace("%", "%%")
        shared = [f"-oControlPath={socket}"]
    return with_keys(workstation, pin, *options, *shared, "-oStrictHostKeyChecking=yes", prompts=prompts)


def socket_path(workstation: Workstation) -> Path:
    """Return the path of the control socket for the shared login to this workstation.

    A socket's path may have 104 bytes on a Mac, of which ssh needs 17 while it makes the socket.
    """
    name = hashlib.sha256(repr(workstation).encode()).hexdigest()[:10]
    path = dirs.private(dirs.state() / "ssh") / name
    return path if len(os.fsencode(path)) < 87 else dirs.runtime() / name


def command(workstation: Workstation, remote: str, terminal: bool = False) -> list[str]:
    """Return the whole command that runs `remote` on the workstation, in a terminal if that is asked for."""
    options = ["-t", "-oLogLevel=ERROR"] if terminal else ["-T"]
    return [*pinned(workstation, *options), remote]


def as_data(argv: list[str], greeting: bytes = b"") -> str:
    """Return a remote command that runs `argv`, and that no shell can misread. It prints the `greeting` first."""
    program = (
        "import json,os,sys;a=json.loads(bytes.fromhex(sys.argv[1]));os.write(1,a.pop().encode());os.execvp(a[0],a)"
    )
    words = [*argv, f"\n{greeting.decode()}" if greeting else ""]
    return f'exec python3 -I -S -c "{program}" {json.dumps(words).encode().hex()}'


def failure(workstation: Workstation, complaint: bytes) -> Failure:
    """Return the error that says why ssh ended, judged by what it printed."""
    name = workstation.name
    text = os.fsdecode(complaint)
    last_lines = one_line(" ".join(text.strip().splitlines()[-3:]), 300)
    if PIN_NAME in text and "Host key verification failed" in text:
        message = f"The host key of {name} is not the one that was pinned."
        return Failure("host_key_changed", message, f"If you changed it, run `handoff enroll` for {name} again.")
    if "Host key verification failed" in text:
        message = f"The host key of a jump host on the way to {name} is not known."
        return Failure("login_failed", message, f"Run `ssh {workstation.host}` once and check the key that it shows.")
    if re.search(r"Permission denied \(|Too many authentication failures", text):
        hint = f"Run `ssh-add` or `ssh-copy-id {workstation.host}`. For a second factor, enroll in a terminal."
        if workstation.asks:
            hint = f"{name} asks for a second factor. Run this command in a terminal, or `handoff doctor` first."
        return Failure("login_failed", f"Could not log in to {name}: {last_lines}", hint)
    if re.search(r"[Bb]ad configuration option|Bad owner or permissions", text):
        return Failure("login_failed", f"ssh does not accept its configuration: {one_line(text, 300)}", "Correct it.")
    if re.search(
        r"python3: (command )?not found|not found: python3|Unknown command: python3|handoff: needs Python", text
    ):
        return Failure("python_missing", f"{name} has no Python 3.11 or later.", f"Install python3 on {name}.")
    message = f"{name} cannot be reached: {last_lines or 'the connection closed'}"
    return LinkLost("unreachable", message, f"Check the network, and that `ssh {workstation.host}` works.")
