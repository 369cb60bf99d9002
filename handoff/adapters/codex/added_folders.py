"""The folders that a Codex thread was given: with --add-dir, or as writable roots of its sandbox."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from handoff.adapters.support import added_folders, arguments
from handoff.core.session import Session

SETTING = "writable_roots"


def find(session: Session, context: dict[str, Any], settings: dict[str, Any], words: list[str]) -> list[Path]:
    """List the folders, from the `context` of the thread's last turn, its `settings` and its flags."""
    names = [value for _, values in arguments.given(words, {"--add-dir": 1}) for value in values]
    sandbox = context.get("sandbox_policy", {})
    # Under a sandbox the turn says exactly what may be written, and nothing else may be so on the workstation.
    if sandbox.get("type") == "workspace-write" and "network_access" in sandbox:
        last = sandbox.get(SETTING, [])
    else:
        last = context.get("workspace_roots", [])
        names += settings.get("sandbox_workspace_write", {}).get(SETTING, [])
    return added_folders.resolved(session, names + added_folders.of_a_turn(session, last, context.get("cwd", "")))
