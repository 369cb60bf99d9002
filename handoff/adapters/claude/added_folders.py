"""The folders that a Claude Code session was given: with --add-dir, with /add-dir, or in its settings."""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path

from handoff.adapters.base.folders import checkout_of
from handoff.adapters.claude.effective_settings import Flags
from handoff.adapters.support import added_folders, items
from handoff.adapters.support.json_lines import rows_backwards, text_of
from handoff.core.overlay import Item
from handoff.core.session import Session

SETTING = "additionalDirectories"
_TOLD = "additionalWorkingDirectories"
_ADDED = re.compile(r"<local-command-stdout>Added (?:\x1b\[1m)?(/.*?)(?:\x1b\[22m)? as a working directory")
_INSTRUCTIONS = ("CLAUDE.md", "CLAUDE.local.md", ".claude/CLAUDE.md", ".claude/rules/**")


def find(session: Session, flags: Flags, in_settings: list[str], transcript: Path | None) -> dict[Path, bool]:
    """Return each folder, and whether Claude Code loads its skills. One from the settings only gives it the files."""
    flagged = [value for flag, values in flags if flag == "--add-dir" for value in values]
    sources = ((_in_history(session, transcript) if transcript else [], True), (in_settings, False), (flagged, True))
    return {folder: loads for names, loads in sources for folder in added_folders.resolved(session, names)}


def _in_history(session: Session, transcript: Path) -> list[str]:
    """List the folders that the model was last told of, and those that /add-dir has added since."""
    last = next(rows_backwards(transcript, containing=f'"{_TOLD}"'), {})
    told = last.get("attachment", {}).get("snapshot", {})
    found = added_folders.of_a_turn(session, told.get(_TOLD, []), told.get("workingDirectory", ""))
    for row in rows_backwards(transcript, containing="as a working directory"):
        added = _ADDED.match(text_of(row.get("message", {}).get("content"))) if row.get("type") == "user" else None
        if added and row.get("timestamp", "") > last.get("timestamp", ""):
            found += added_folders.of_a_turn(session, [added[1]], row.get("cwd", ""))
    return found


def as_items(folders: dict[Path, bool], cwd: Path, roots: list[Path]) -> Iterator[Item]:
    """Yield the items that give these folders to the workstation's Claude Code, each as the laptop's has it."""
    for folder, loads in folders.items():
        item = items.added_folder(folder, roots)
        if not loads:
            item.source = "the settings"
            item.arguments = []
            item.settings = {"permissions": {SETTING: [str(folder)]}}
        elif not cwd.is_relative_to(folder) and not folder.is_relative_to(checkout_of(cwd)):
            # To load the overlay's instructions, the workstation's reads those of every added folder.
            item.settings = {"claudeMdExcludes": [f"{folder}/{name}" for name in _INSTRUCTIONS]}
        yield item
