"""Starting the process that puts sessions on standby by themselves, if the settings may ask for that."""

from __future__ import annotations

import re
from collections.abc import Mapping
from pathlib import Path

from handoff.system import dirs, files


def lock() -> Path:
    return dirs.state() / "auto-standby.lock"


def ensure_watcher(environment: Mapping[str, str]) -> None:
    """Called as every session starts, so the settings are only searched."""
    path = dirs.config() / "config.toml"
    if path.is_file() and re.search(rb"(?m)^[^#\n]*\bstandby[\"' ]*=", path.read_bytes()) and not files.claimed(lock()):
        from handoff.system import build, processes

        processes.detach(build.role_command("watcher"), environment, dirs.state() / "auto-standby.log")
