"""A second fence for Claude Code, in a plugin of its own, for when settings.json loses the first.

That file is edited by hand and overwritten by syncs, also while a session is away. A plugin in the skills folder loads
without it. This one only refuses a fenced session's prompts.
"""

from __future__ import annotations

import json
from contextlib import suppress
from pathlib import Path

from handoff.adapters.claude import INFO
from handoff.adapters.support import bridges, hook_command

NAME = "handoff-fence"


def _files(home: Path) -> dict[Path, object]:
    folder = home / "skills" / NAME
    handler = {"type": "command", "command": hook_command.reserve(INFO.name), "timeout": 60}
    return {
        folder / ".claude-plugin/plugin.json": {"name": NAME, "description": "Written by `handoff install`."},
        folder / "hooks/hooks.json": {"hooks": {"UserPromptSubmit": [{"hooks": [handler]}]}},
    }


def install(home: Path) -> bool:
    """Write the plugin, unless its folder is read-only. Return whether anything changed."""
    changed = False
    with suppress(bridges.ReadOnly):
        for path, content in _files(home).items():
            changed |= bridges.place(path, json.dumps(content, indent=2) + "\n")
    return changed


def uninstall(home: Path) -> None:
    """Remove the plugin, and the folders that are empty without it."""
    for path in _files(home):
        bridges.take_out(path, *path.parents[:3])
