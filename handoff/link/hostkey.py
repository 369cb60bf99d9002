"""Fetching a workstation's host key without logging in, and checking it against the user's own known_hosts."""

from __future__ import annotations

import os
import shlex
import signal
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

import asyncssh
from asyncssh.public_key import CERT_TYPE_HOST

from handoff.core.errors import Failure
from handoff.link import ssh
from handoff.store.workstations import Workstation
from handoff.system import retry

# A proxy command is bound by none of ssh's own time limits.
FETCH_SECONDS = 30.0


def fetch(workstation: Workstation) -> asyncssh.SSHKey:
    """Return the host key that the workstation offers. It asks `ssh`, since `ssh-keyscan` follows no proxies."""
    with tempfile.TemporaryDirectory() as folder:
        seen = Path(folder, "known_hosts")
        return asyncssh.import_public_key(_offered(workstation, seen, seen).partition(" ")[2])


def _certificate(workstation: Workstation) -> asyncssh.SSHCertificate | None:
    """Return the host certificate that the workstation offers, if it has one."""
    with tempfile.TemporaryDirectory() as folder, suppress(asyncssh.KeyImportError):
        seen = Path(folder, "offered")
        # known_hosts would get only the bare key. ssh shows the certificate to a command that it asks about the host.
        script = Path(folder, "note")
        script.write_text(f'[ "$1" != HOSTNAME ] || echo "$2 $3" > {shlex.quote(str(seen))}')
        option = f"-oKnownHostsCommand=/bin/sh {shlex.quote(str(script)).replace('%', '%%')} %I %t %K"
        return asyncssh.import_certificate(_offered(workstation, Path(folder, "known_hosts"), seen, option))
    return None


def _offered(workstation: Workstation, known_hosts: Path, seen: Path, *options: str) -> str:
    """Start a login, and return the line about the host's key that ssh writes to the file `seen`.

    ssh is ended as soon as that line is there, since a server may hold a login until the user has signed in.
    """
    unchecked = ("-T", "-oStrictHostKeyChecking=accept-new", "-oPreferredAuthentications=none", *options)
    command = [*ssh.with_keys(workstation, known_hosts, *unchecked), "true"]

    def line() -> str:
        text = seen.read_text() if seen.exists() else ""
        return text if text.endswith("\n") else ""

    with tempfile.TemporaryFile() as output:
        with subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=output, stderr=output, start_new_session=True
        ) as login:
            seconds = FETCH_SECONDS + ssh.connect_seconds(workstation) - ssh.CONNECT_SECONDS
            ended = retry.until(lambda: line() or login.poll() is not None, seconds, 0.02)
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(login.pid, signal.SIGKILL)
        if not line():
            output.seek(0)
            raise ssh.failure(workstation, output.read() + (b"" if ended else b"\nno answer in time"))
    return line().partition("\n")[0]


def text(key: asyncssh.SSHKey) -> str:
    """Return the key's type and data, as known_hosts has them."""
    return " ".join(key.export_public_key().decode().split()[:2])


def fingerprint(key: asyncssh.SSHKey) -> str:
    """Return the key's type and fingerprint, to show to the user."""
    return f"{key.get_algorithm()} {key.get_fingerprint()}"


def known(workstation: Workstation, key: asyncssh.SSHKey) -> bool | None:
    """Return True if ssh trusts this key for the host, False if it trusts another of the same type, or else None.

    Raise if the key, or the authority that vouches for it, is revoked.
    """
    config = ssh.configuration(workstation)
    name = config.get("hostkeyalias", config["hostname"])
    hosts = asyncssh.SSHKnownHosts()
    for path in map(Path, f"{config['userknownhostsfile']} {config['globalknownhostsfile']}".split()):
        if not path.expanduser().is_file():
            continue
        for line in path.expanduser().read_text(errors="replace").splitlines():
            # ssh passes over a line that it cannot read. asyncssh would also trip over a comment that is not ASCII.
            fields_before_comment = 4 if line.lstrip().startswith("@") else 3
            with suppress(ValueError):
                hosts.load(" ".join(line.split()[:fields_before_comment]))
    # Given the port apart, asyncssh would fall back on the lines for port 22.
    entry = name if config["port"] == "22" or "hostkeyalias" in config else f"[{name}]:{config['port']}"
    trusted, authorities, revoked = hosts.match(entry, "", None)[:3]
    certificate = _certificate(workstation) if authorities else None
    signer = getattr(certificate, "signing_key", None) if certificate and certificate.key == key else None
    if key in revoked or signer in revoked:
        message = f"The host key of {workstation.host} is marked @revoked in your known_hosts."
        raise Failure(
            "host_key_revoked", message, "Ask whoever runs that machine. It may not be the one that you mean."
        )
    if certificate and signer in authorities:
        with suppress(ValueError):
            certificate.validate(CERT_TYPE_HOST, name)  # type: ignore[attr-defined]
            return True
    if any(other.get_algorithm() == key.get_algorithm() for other in trusted):
        return key in trusted
    return None
