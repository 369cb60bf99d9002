"""The folders that a Copilot CLI session was given: with --add-dir, with /add-dir, or by a saved approval."""

from __future__ import annotations

import re
from pathlib import Path

from handoff.adapters.base.folders import checkout_of, main_checkout_of
from handoff.adapters.copilot import items
from handoff.adapters.copilot.program import CopilotProgram
from handoff.adapters.support import added_folders
from handoff.adapters.support.documents import read_json
from handoff.adapters.support.json_lines import rows_backwards
from handoff.core.session import Session

# In the system prompt: the session's folder, and the list of the others.
_TOLD = re.compile(
    r"(?m)^\* Current working directory: (.*)\n"
    r"(?:\* Additional directories available for file access:\n((?:  - .*\n)+))?"
)


def given(session: Session, transcript: Path | None) -> list[Path]:
    """List the folders of --add-dir and /add-dir. Copilot CLI records the latter only with the next prompt."""
    names = [value for flag, values in items.flags(session) if flag == "--add-dir" for value in values]
    for row in rows_backwards(transcript, containing='{"type":"system.message"') if transcript else []:
        if "agentId" not in row and (told := _TOLD.search(row.get("data", {}).get("content", ""))):
            names += added_folders.of_a_turn(session, re.findall(r"(?m)^  - `(.*)`$", told[2] or ""), told[1])
            break
    return added_folders.resolved(session, names)


def approved(program: CopilotProgram, session: Session) -> list[Path]:
    """List the folders that the user has allowed for good in the session's repo."""
    cwd = Path(session.cwd)
    saved = read_json(program.home / "permissions-config.json").get("locations", {})
    own = saved.get(str(checkout_of(cwd))) or saved.get(str(main_checkout_of(cwd))) or {}
    return added_folders.resolved(session, own.get("allowed_directories", []))
