"""A real sshd on loopback that logs this user in to a pretend machine."""

from __future__ import annotations

import getpass
import os
import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from integration.lab.machine import Machine
from integration.lab.support import TOOLS, free_port, listening, program, until, write


def keygen(path: Path, passphrase: str = "") -> Path:
    """Make a new SSH key at this path, in place of any that is there."""
    path.parent.mkdir(parents=True, exist_ok=True)
    for old in (path, path.with_suffix(".pub")):
        old.unlink(missing_ok=True)
    subprocess.run(
        [program("ssh-keygen"), "-q", "-t", "ed25519", "-N", passphrase, "-C", "lab", "-f", path], check=True
    )
    return path


class Sshd:
    """One sshd. Set `extra` and `variables`, then `start` it again, to change its configuration."""

    def __init__(self, folder: Path, machine: Machine) -> None:
        self.folder, self.machine = folder, machine
        self.port, self.user = free_port(), getpass.getuser()
        self.host_key, self.client_key = keygen(folder / "host"), keygen(folder / "client")
        self.extra = ""
        self.variables: dict[str, str] = {}
        self._process: subprocess.Popen[bytes] | None = None
        # The system's own Python comes first, as on a real workstation. This one is for a system whose own is too old.
        (folder / "python").mkdir()
        (folder / "python" / f"python3.{sys.version_info.minor}").symlink_to(Path(sys.executable).resolve())
        (folder / "python/python3").symlink_to(Path(sys.executable).resolve())

    def start(self) -> None:
        """Start the server, or restart it with the current configuration."""
        self.stop()
        variables = self.machine.base | {"PATH": f"{self.machine.base['PATH']}:{self.folder}/python"} | self.variables
        helpers = {"SshdSessionPath": "sshd-session", "SshdAuthPath": "sshd-auth"}
        settings = [
            f"ListenAddress 127.0.0.1:{self.port}",
            f"HostKey {self.host_key}",
            f"AuthorizedKeysFile {self.client_key}.pub",
            *("PidFile none", "StrictModes no", "UsePAM no", "PasswordAuthentication no", "PermitUserRC no"),
            *("KbdInteractiveAuthentication no", "AcceptEnv *"),
            "SetEnv " + " ".join(f'"{name}={value}"' for name, value in variables.items()),
            *(
                f"{key} {path}"
                for key, name in helpers.items()
                for path in TOOLS.glob(f"debian/usr/lib/openssh/{name}")
            ),
            self.extra,
        ]
        config = write(self.folder / "sshd_config", "\n".join(settings) + "\n")
        if os.getuid() == 0:
            os.makedirs("/run/sshd", exist_ok=True)
        log = self.folder / "sshd.log"
        self._process = subprocess.Popen([program("sshd"), "-D", "-f", config, "-E", log], stdin=subprocess.DEVNULL)
        until(lambda: listening(self.port), 20, log.read_text)

    def stop(self) -> None:
        """Stop listening, and end the logins that are open."""
        if self._process:
            for login in self.logins():
                with suppress(psutil.Error):
                    login.kill()
            self._process.kill()
            self._process.wait()
            self._process = None

    def logins(self) -> list[psutil.Process]:
        """List the server's processes that hold a connection."""
        found = []
        for child in psutil.Process(self._process.pid).children(recursive=True) if self._process else []:
            with suppress(psutil.Error):
                if child.name().startswith("sshd"):
                    found.append(child)
        return found

    def count_logins(self) -> int:
        """Count the logins that the server has accepted so far."""
        return (self.folder / "sshd.log").read_text().count("Accepted ")

    @contextmanager
    def holding_logins(self) -> Iterator[None]:
        """Make new logins hang for as long as the context lasts."""
        assert self._process
        self._process.send_signal(signal.SIGSTOP)
        try:
            yield
        finally:
            self._process.send_signal(signal.SIGCONT)

    def tunnel_script(self) -> str:
        """Return a shell script that serves one connection on its input and output, with a host key made for it."""
        return (
            f"set -e; own=$(mktemp -d {self.folder}/tunnel-XXXXXX)\n"
            f"{program('ssh-keygen')} -q -t ed25519 -N '' -f $own/key </dev/null\n"
            f'sed "s|^HostKey .*|HostKey $own/key|" {self.folder}/sshd_config > $own/config\n'
            f"exec {program('sshd')} -i -f $own/config -E {self.folder}/sshd.log"
        )

    def host_block(self, alias: str = "ws", port: int | None = None) -> str:
        """Return the block of an ssh config that reaches this server."""
        lines = [
            "HostName 127.0.0.1",
            f"Port {port or self.port}",
            f"User {self.user}",
            f"IdentityFile {self.client_key}",
        ]
        lines += ["IdentitiesOnly yes", f"UserKnownHostsFile {self.folder}/known_hosts"]
        return f"Host {alias}\n" + "".join(f"  {line}\n" for line in lines)
