"""Finding the copy of an agent that an editor or app has brought along, on a machine that has none on its PATH."""

from __future__ import annotations

import glob
import os
import shutil
from collections.abc import Iterable, Mapping
from pathlib import Path

from handoff.adapters.base import hosts, presence
from handoff.system import dirs, files

# Among the variables that an adapter is built with: the program that runs its session, if a host has its own.
VARIABLE = "HANDOFF_BUNDLE"
# Where clients keep the packages of the ACP adapters that they have fetched.
_ADAPTER_FOLDERS = (
    ".local/share/zed/external_agents/*/*",
    "Library/Application Support/Zed/external_agents/*/*",
    ".npm/_npx/*",
)


def in_extensions(pattern: str) -> list[str]:
    """List the patterns for a file of an extension, in each editor."""
    return [f"{folder}{remote}/extensions/{pattern}" for folder in hosts.EDITORS.values() for remote in ("", "-server")]


def in_adapter(adapter: str, pattern: str, environment: Mapping[str, str]) -> list[str]:
    """List the patterns for a file among an ACP adapter's packages. The adapter may be on the PATH, or a client's."""
    command = shutil.which(adapter, path=environment.get("PATH"))
    own = [glob.escape(str(folder)) for folder in Path(command).resolve().parents] if command else []
    return [f"{folder}/node_modules/{pattern}" for folder in (*own, *_ADAPTER_FOLDERS)]


def find(agent: str, running: Iterable[str], patterns: Iterable[str], home: Path) -> str | None:
    """Return the program that a host is `running`, or else the newest that one has run or that fits a pattern.

    A pattern starts at the user's `home`, unless it is a full path.
    """
    last_seen = dirs.cache() / f"bundled-{agent}"
    if program := next(filter(None, running), None):
        files.write(last_seen, program)
        return program
    found = [record.get("launch", {}).get("program", "") for record in presence.records(agent)]
    if last_seen.exists():
        found.append(os.fsdecode(last_seen.read_bytes()))
    found += [os.path.join(home, path) for pattern in patterns for path in glob.glob(pattern, root_dir=home)]
    return max(filter(hosts.is_program, found), key=lambda path: os.lstat(path).st_ctime, default=None)
