"""Building the `ssh` commands that reach a workstation, and explaining why one failed.

They run the user's own `ssh` with their whole configuration, except what would carry anything across: agent forwarding,
variables and ports. The host key must be the one that was pinned when the workstation was enrolled. Only one
that was enrolled with `--tunnel` may have any key: whoever connects to it must first put the challenge of tunnel.py.
"""

from __future__ import annotations

import hashlib
import ipaddress
import os
import re
import shutil
import subprocess
from pathlib import Path

from handoff.core.errors import Failure, LinkLost
from handoff.core.text import one_line
from handoff.link import find_python
from handoff.store.workstations import Workstation
from handoff.system import dirs, files

PIN_NAME = "handoff-workstation"
CONNECT_SECONDS = 10
TUNNEL_CONNECT_SECONDS = 90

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
ConnectionAttempts 1
ServerAliveInterval 3
ServerAliveCountMax 3
"""
# ssh takes only the first SetEnv, so this one keeps all of the user's from crossing.
_NO_VARIABLES = "SetEnv HANDOFF=1\n"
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
# What ssh itself remarks on a login that works. A server's banner may begin with `** ` too, and is kept.
_REMARKS = re.compile(
    r"^(\*\* .*(post-quantum|store now, decrypt later|openssh\.com/pq)|Warning: Permanently added ).*\n?", re.M
)
# What ssh says around the cause of a failure.
_NOISE = re.compile(
    r"^(ssh: )?(connect to host \S+ port \d+: |(?=Could not resolve))|^\S+@\S+: (?=Permission denied)"
    r"|^(kex_exchange_identification: |client_loop: |mux_client_\w+: |Connection closed by \S+ port \d+).*\n?",
    re.M,
)


def _quoted(path: Path) -> str:
    return '"' + str(path).replace("\\", "\\\\").replace('"', '\\"') + '"'


def _with_config(workstation: Workstation, name: str, first: str, options: tuple[str, ...]) -> list[str]:
    """Return the command up to the host. It reads a file of this name: our settings, `first`, and then the user's."""
    if not shutil.which("ssh"):
        raise Failure("ssh_missing", "The `ssh` program is not installed.", "Install OpenSSH's client.")
    config = dirs.state() / "ssh" / name
    includes = (Path.home() / ".ssh/config", Path("/etc/ssh/ssh_config"))
    files.write(config, _BEFORE + first + "".join(f"Include {_quoted(path)}\n" for path in includes) + _AFTER)
    user = ["-l", workstation.user] if workstation.user else []
    port = ["-p", str(workstation.port)] if workstation.port else []
    return ["ssh", "-F", str(config), *options, *user, *port, "--", workstation.host]


def _listed(workstation: Workstation) -> list[tuple[str, str]]:
    """List the settings that ssh has for the workstation, as pairs of a key in lower case and its value."""
    command = _with_config(workstation, "config-listing", "", ("-G", "-T"))
    listed = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True)
    if listed.returncode:
        raise failure(workstation, listed.stderr)
    rows = (line.partition(" ") for line in os.fsdecode(listed.stdout).splitlines())
    return [(key, value) for key, _, value in rows]


def configuration(workstation: Workstation) -> dict[str, str]:
    """Return the settings that ssh has for the workstation, by their keys in lower case."""
    return dict(_listed(workstation))


def terminal_type(workstation: Workstation) -> str | None:
    """Return the TERM that the user's `SetEnv` gives this workstation, as for a terminal that it does not know."""
    variables = (value for key, value in _listed(workstation) if key == "setenv")
    return next((each.removeprefix("TERM=") for each in variables if each.startswith("TERM=")), None)


def has_proxy_command(settings: dict[str, str]) -> bool:
    """Return whether ssh connects through a ProxyCommand with these settings."""
    return settings.get("proxycommand", "none") != "none"


def _is_loopback(host: str) -> bool:
    # Any other name could resolve to another address tomorrow.
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def require_tunnel(workstation: Workstation) -> None:
    """Raise unless ssh reaches the workstation through a ProxyCommand or at a loopback address."""
    settings = configuration(workstation)
    host = settings.get("hostname", workstation.host)
    if not has_proxy_command(settings) and not _is_loopback(host):
        message = f"--tunnel needs a ProxyCommand or a loopback address, and ssh has neither for {workstation.name}."
        hint = f"Correct ~/.ssh/config, which leads to {host}. Or pin its key with `{workstation.enroll_command}`."
        raise Failure("not_a_tunnel", message, hint)


def connect_seconds(workstation: Workstation) -> int:
    """Return how long the workstation's SSH server may take to answer."""
    return TUNNEL_CONNECT_SECONDS if workstation.is_slow_to_reach else CONNECT_SECONDS


def with_keys(workstation: Workstation, known_hosts: Path, *options: str, prompts: bool = False) -> list[str]:
    """Return the command up to the host, trusting only the host keys in this file. With `prompts`, ssh may ask."""
    named = _quoted(known_hosts).replace("%", "%%")
    settings = (*_PINNED, f"UserKnownHostsFile={named}", f"ConnectTimeout={connect_seconds(workstation)}")
    options += tuple(f"-o{setting}" for setting in settings)
    first = f"{_NO_VARIABLES}BatchMode {'no' if prompts else 'yes'}\n"
    return _with_config(workstation, "config-prompting" if prompts else "config", first, options)


def login(workstation: Workstation, *options: str, prompts: bool = False, alone: bool = False) -> list[str]:
    """Return the command up to the host, trusting only the pinned key, or behind a tunnel any key.

    It uses the shared login if that is open, unless it is to be `alone`.
    """
    if not alone:
        socket = _quoted(socket_path(workstation)).replace("%", "%%")
        options += (f"-oControlPath={socket}",)
    if workstation.tunnel:
        # The user's configuration may have changed since `enroll`.
        require_tunnel(workstation)
        return with_keys(workstation, Path(os.devnull), *options, "-oStrictHostKeyChecking=no", prompts=prompts)
    pin = dirs.state() / "ssh" / hashlib.sha256(workstation.host_key.encode()).hexdigest()[:16]
    files.write(pin, f"{PIN_NAME} {workstation.host_key}\n")
    return with_keys(workstation, pin, *options, "-oStrictHostKeyChecking=yes", prompts=prompts)


def socket_path(workstation: Workstation) -> Path:
    """Return the path of the control socket for the shared login to this workstation.

    A socket's path may have 104 bytes on a Mac, of which ssh needs 17 while it makes the socket.
    """
    name = hashlib.sha256(repr(workstation).encode()).hexdigest()[:10]
    path = dirs.private(dirs.state() / "ssh") / name
    return path if len(os.fsencode(path)) < 87 else dirs.runtime() / name


def command(workstation: Workstation, remote: str, terminal: bool = False, alone: bool = False) -> list[str]:
    """Return the whole command that runs `remote` on the workstation, in a terminal if that is asked for."""
    return [*login(workstation, *_terminal_options(terminal), alone=alone), remote]


def _terminal_options(terminal: bool) -> list[str]:
    return ["-t", "-oLogLevel=ERROR"] if terminal else ["-T"]


def at_socket(socket: Path, *options: str) -> list[str]:
    """Return the command up to the host that uses the open connection behind this control socket, and no other."""
    # If the connection has ended, ssh would make a new one. This proxy fails that.
    path = _quoted(socket).replace("%", "%%")
    return ["ssh", "-F", os.devnull, f"-oControlPath={path}", "-oProxyCommand=false", *options, "workstation"]


def over_socket(socket: Path, remote: str, terminal: bool = False) -> list[str]:
    """Return the whole command that runs `remote` over the open connection behind this control socket."""
    return [*at_socket(socket, *_terminal_options(terminal)), remote]


def without_remarks(output: bytes) -> str:
    """Return what ssh has printed, without its own remarks on a login that works."""
    return _REMARKS.sub("", os.fsdecode(output))


def cannot_share(complaint: bytes, exit_code: int) -> bool:
    """Return whether a shared login has failed where a plain one may work, as on a disk that holds no sockets."""
    return 0 <= exit_code < 255 or bool(re.search(rb"unix_listener|muxserver|Not a socket", complaint))


def failure(workstation: Workstation, complaint: bytes, exit_code: int = 255) -> Failure:
    """Return the error that says why ssh ended, judged by what it printed and by its exit code."""
    name = workstation.name
    text = without_remarks(complaint)
    last_lines = one_line(" ".join(_NOISE.sub("", text).strip().splitlines()[-3:]), 300)
    if PIN_NAME in text and "Host key verification failed" in text:
        hint = f"If you changed it, run `{workstation.enroll_command}` again."
        if workstation.proxied or _is_loopback(workstation.host):
            hint += " If it gets a new key at each start, behind a tunnel that you trust, add --tunnel."
        return Failure("host_key_changed", f"The host key of {name} is not the one that was pinned.", hint)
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
    if "Unable to negotiate with" in text:
        message = f"ssh and {name} have no algorithm in common: {last_lines}"
        return Failure("login_failed", message, f"Check that `ssh {workstation.host}` works.")
    if no_python := find_python.failure(name, text):
        return no_python
    # ssh's own failures end in 255, and a command that was killed in more than 127.
    if 0 < exit_code < 128 and last_lines:
        message = f"{name} took the login, but handoff could not start there: {last_lines}"
        return Failure("login_failed", message, f"Check that `ssh {workstation.host} true` works, and its free space.")
    message = f"{name} cannot be reached: {last_lines.rstrip('.') or 'the connection closed'}."
    return LinkLost("unreachable", message, network_hint(workstation))


def network_hint(workstation: Workstation) -> str:
    """Return what to do about a workstation that does not answer."""
    return f"Check the network, and that `ssh {workstation.host}` works."
