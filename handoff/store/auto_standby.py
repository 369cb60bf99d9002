"""Starting the process that puts sessions on standby by themselves, if the settings may ask for that."""

from __future__ import annotations

import re
from collections.abc import Mapping
from pathlib import Path

from handoff.system import dirs, files


def lock() -> Path:
    """Return the lock that the watcher holds."""
    return dirs.state() / "auto-standby.lock"


def ensure_watcher(environment: Mapping[str, str]) -> None:
    """Start the watcher with this environment, if the settings mention `standby` and none runs."""
    path = dirs.config() / "config.toml"
    # Every session's start hook calls this, so the settings are only searched, and not parsed.
    may_ask = path.is_file() and re.search(rb"(?m)^[^#\n]*\bstandby[\"' ]*=", path.read_bytes())
    if may_ask and not files.claimed(lock()):
        # Imported late, so that the start hook does not usually load them.
        from handoff.system import build, processes

        processes.detach(build.role_command("watcher"), environment, dirs.state() / "auto-standby.log")
