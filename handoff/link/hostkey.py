"""Fetching a host key without logging in, and what the user's own known_hosts says of it."""

from __future__ import annotations

import base64
import hashlib
import os
import subprocess
import tempfile
from pathlib import Path

from handoff.link import ssh
from handoff.store.workstations import Workstation


def fetch(workstation: Workstation) -> str:
    """`ssh-keyscan` would not follow the user's proxies."""
    with tempfile.TemporaryDirectory() as folder:
        seen = Path(folder, "known_hosts")
        options = ("-T", "-oStrictHostKeyChecking=accept-new", "-oPreferredAuthentications=none")
        command = [*ssh.with_keys(workstation, seen, *options), "true"]
        result = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True)
        if not seen.exists():
            raise ssh.failure(workstation, result.stderr)
        return " ".join(seen.read_text().split()[1:3])


def fingerprint(key: str) -> str:
    kind, blob = key.split()
    digest = base64.b64encode(hashlib.sha256(base64.b64decode(blob)).digest()).decode().rstrip("=")
    return f"{kind} SHA256:{digest}"


def known(workstation: Workstation, key: str) -> bool | None:
    """True if ssh trusts this key for the host, False if it trusts another of the same type, else None."""
    listed = subprocess.run(ssh.plain(workstation, "-G"), stdin=subprocess.DEVNULL, capture_output=True, text=True)
    config = dict(line.split(" ", 1) for line in listed.stdout.splitlines() if " " in line)
    host = config["hostname"] if config["port"] == "22" else f"[{config['hostname']}]:{config['port']}"
    keys: list[list[str]] = []
    for path in f"{config['userknownhostsfile']} {config['globalknownhostsfile']}".split():
        command = ["ssh-keygen", "-F", config.get("hostkeyalias", host), "-f", os.path.expanduser(path)]
        rows = subprocess.run(command, capture_output=True, text=True, errors="replace").stdout.splitlines()
        keys += [row.split()[1:3] for row in rows if not row.startswith(("#", "@"))]
    return key.split() in keys if any(kind == key.split()[0] for kind, _ in keys) else None
