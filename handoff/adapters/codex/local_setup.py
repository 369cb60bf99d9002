"""Codex's local files in a checkout, its trust in a project, and its review of that project's hooks."""

from __future__ import annotations

import json
import tomllib
from pathlib import Path

from handoff.adapters.base.local_setup import LocalSetup, counterparts
from handoff.adapters.codex import config
from handoff.adapters.codex.program import CodexProgram
from handoff.adapters.support import bridges


class CodexLocalSetup(LocalSetup):
    """Gives a copy of a checkout the trust and the reviews that Codex has for the original."""

    names = (".codex", ".agents", "AGENTS.md", "AGENTS.override.md")

    def __init__(self, program: CodexProgram) -> None:
        self._program = program

    def copy_trust(self, original: Path, copy: Path) -> None:
        path = self._program.config_file
        pairs = counterparts(original, copy)
        settings = config.read(path)
        projects = settings.get("projects", {})
        levels = {
            counterpart: projects[folder]["trust_level"]
            for folder, counterpart in pairs
            if "trust_level" in projects.get(folder, {}) and counterpart not in projects
        }
        if levels:
            _add_projects(path, levels)
        # Each entry holds the hash of the hook that was reviewed, so one that the session has changed is not trusted.
        reviews = {
            counterpart + key.removeprefix(folder): entry
            for folder, counterpart in pairs
            for key, entry in settings.get("hooks", {}).get("state", {}).items()
            if key.startswith(f"{folder}/.codex/")
        }
        config.set_entries(path, reviews)


def _add_projects(path: Path, levels: dict[str, str]) -> None:
    """Append a table for each folder, so that the rest of the file stays as it is."""
    text = bridges.read_settings(path)
    for folder, level in levels.items():
        text += f"\n[projects.{json.dumps(folder, ensure_ascii=False)}]\ntrust_level = {json.dumps(level)}\n"
    try:
        tomllib.loads(text.removeprefix("\ufeff"))
    except tomllib.TOMLDecodeError:
        raise bridges.unreadable(
            path, ValueError("its `projects` are an inline table, which cannot be added to")
        ) from None
    bridges.rewrite(path, text)
