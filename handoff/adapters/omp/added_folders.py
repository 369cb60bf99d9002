"""The folders that an OMP session was given: with --add-dir, with /add-dir, or in its settings."""

from __future__ import annotations

from pathlib import Path

from handoff.adapters.support.json_lines import rows

FIELD = "additionalDirectories"


def in_header(transcript: Path | None) -> list[str]:
    """List the folders. However they were added, OMP keeps them in the header, and has them again on a resume."""
    headers = [row for row in rows(transcript, limit=2) if row.get("type") == "session"] if transcript else []
    return [name for header in headers for name in header.get(FIELD, [])]
