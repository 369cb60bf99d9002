"""Releases of the agents, installed inside the checkout. As a module, it installs those that it is given."""

from __future__ import annotations

import fcntl
import json
import os
import subprocess
import sys
from pathlib import Path

from handoff.adapters.support import releases
from integration.lab.support import TOOLS

# What the tests run in place of editors and apps, pinned. The ACP adapters bring releases of their agents along.
HOSTS = {
    "claude-agent-sdk": ("@anthropic-ai/claude-agent-sdk", "0.3.358"),
    "claude-agent-acp": ("@agentclientprotocol/claude-agent-acp", "0.117.1"),
    "codex-acp": ("@agentclientprotocol/codex-acp", "2.14.1"),
}


def chosen(agent: str) -> str:
    """Return the release under test: the first tested one, unless `keep-up` names another."""
    name, _, version = os.environ.get("HANDOFF_TEST_RELEASE", "").partition("@")
    return version if name == agent else releases.tested(agent)[0]


def package(agent: str, version: str) -> str:
    """Return the name of the npm package that has this release."""
    about = releases.known()[agent]
    earlier = [
        name for last, name in about.get("renamed", {}).items() if releases.order(version) <= releases.order(last)
    ]
    return (*earlier, about["package"])[0]


def _npm(*words: str) -> str:
    # An install script runs the agent once, which would make its folders in the user's home.
    folders = {f"XDG_{kind}_HOME": str(TOOLS / "xdg") for kind in ("CONFIG", "DATA", "STATE", "CACHE")}
    options = ["--no-audit", "--no-fund", "--no-update-notifier", "--cache", str(TOOLS / "npm")]
    result = subprocess.run(["npm", *words, *options], env=os.environ | folders, capture_output=True, text=True)
    if result.returncode:
        raise RuntimeError(" ".join(result.stderr.replace("npm error", "").splitlines()[1:2] or ["npm failed"]).strip())
    return result.stdout


def published(agent: str) -> list[str]:
    """List the agent's releases, the newest first and with no previews."""
    listed = json.loads(_npm("view", releases.known()[agent]["package"], "versions", "--json"))
    return sorted((version for version in listed if "-" not in version), key=releases.order, reverse=True)


def before(agent: str, version: str) -> list[str]:
    """List the releases before this one that are not refused, the newest first."""
    earlier = (each for each in published(agent) if releases.order(each) < releases.order(version))
    return [each for each in earlier if not releases.fault(agent, each)]


def _installed(name: str, wanted: list[str]) -> Path:
    """Return the node_modules of the folder with this name, installing the `wanted` packages into it if need be."""
    folder = TOOLS / name
    TOOLS.mkdir(exist_ok=True)
    with open(TOOLS / f"{name}.lock", "w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not (folder / "installed").exists():
            print(f"setup: getting {wanted[0]}", file=sys.stderr)
            _npm("install", "--prefix", str(folder), *wanted)
            (folder / "installed").touch()
    return folder / "node_modules"


def programs(agent: str, version: str = "") -> Path:
    """Return the folder with a release's commands, installing it if need be."""
    version = version or chosen(agent)
    wanted = [f"{package(agent, version)}@{version}", *releases.known()[agent].get("with", "").split()]
    return _installed(f"{agent}-{version}", wanted) / ".bin"


def host(name: str) -> Path:
    """Return the node_modules that has one of the `HOSTS`, installing it if need be."""
    package, version = HOSTS[name]
    return _installed(f"{name}-{version}", [f"{package}@{version}"])


if __name__ == "__main__":
    is_all = sys.argv[1:] == ["all"]
    for name in releases.known() if is_all else sys.argv[1:]:
        programs(name)
    for name in HOSTS if is_all else []:
        host(name)
