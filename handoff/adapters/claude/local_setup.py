"""Claude Code's local files in a checkout, and its answers about a project."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from handoff.adapters.base.local_setup import LocalSetup, counterparts
from handoff.adapters.claude.settings import ClaudeSettings
from handoff.adapters.support.documents import read_json

_ANSWERS = (
    "hasTrustDialogAccepted",
    "hasClaudeMdExternalIncludesApproved",
    "hasClaudeMdExternalIncludesWarningShown",
    "enabledMcpjsonServers",
    "disabledMcpjsonServers",
    "disabledMcpServers",
)
# What the user may have added for a folder, and have nowhere else.
_USERS_OWN = ("mcpServers", "allowedTools")


class ClaudeLocalSetup(LocalSetup):
    """Gives a copy of a checkout the trust and the answers that Claude Code has for the original."""

    names = (".claude", ".mcp.json", "CLAUDE.md", "CLAUDE.local.md", "AGENTS.md")
    inherited = (".claude/settings.local.json",)

    def __init__(self, settings: ClaudeSettings) -> None:
        self._settings = settings

    def copy_trust(self, original: Path, copy: Path) -> None:
        projects = read_json(self._settings.program.state_file).get("projects", {})
        answers: dict[str, dict[str, Any]] = {}
        for folder, counterpart in counterparts(original, copy):
            if given := {key: value for key, value in projects.get(folder, {}).items() if key in _ANSWERS and value}:
                answers.setdefault(counterpart, {}).update(given)
        if answers:
            self._settings.add_answers(answers)

    def spare_trust(self, gone: list[Path]) -> list[str]:
        projects = read_json(self._settings.program.state_file).get("projects", {})
        tops = set(gone)
        return [
            folder
            for folder, entry in projects.items()
            if tops.intersection((Path(folder), *Path(folder).parents)) and not any(map(entry.get, _USERS_OWN))
        ]

    def drop_trust(self, folders: list[str]) -> None:
        self._settings.drop_answers(folders)
