"""A COPILOT_HOME for one handoff, since hooks, trust and approvals can be given to Copilot CLI in no other way.

It links to the workstation's own for the sessions, providers and MCP servers. That machine's hooks can still refuse.
"""

from __future__ import annotations

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from handoff.adapters.copilot.program import CopilotProgram
from handoff.adapters.support import guard_hooks, hook_settings, overlay, user_hooks
from handoff.core.overlay import merged
from handoff.system import dirs, files

HOME = "home"
# What would tell the session more, or allow it more, than on the laptop.
_NOT_LINKED = (
    *("copilot-instructions.md", "instructions", "skills", "agents", "extensions", "installed-plugins"),
    *("permissions-config.json", "open-sessions-state.json", "sidebar-sessions-state", "settings.json.lock"),
)
_NOT_KEPT = (
    *("hooks", "allowedUrls", "sandbox", "enabledPlugins", "installedPlugins", "skillDirectories", "experimental"),
    *("defaultPermissionMode", "defaultMode", "disabledHooks", "trustedFolders", "logLevel"),
)


def handlers(settings: dict[str, Any]) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield each hook in the settings with its event. Copilot CLI also takes Claude Code's groups of them."""
    for event, entries in settings.get("hooks", {}).items():
        for entry in (entry for entry in entries if isinstance(entry, dict)):
            matcher = {"matcher": entry["matcher"]} if entry.get("matcher") else {}
            yield from ((event, matcher | handler) for handler in entry.get("hooks", [entry]))


def make(program: CopilotProgram, folder: Path, cwd: Path) -> dict[str, str]:
    """Build the handoff's home in the overlay, and return the variables that select it."""
    real = program.home
    home = folder / HOME
    own = hook_settings.read(real / "settings.json")
    tables = [
        own,
        *(hook_settings.read(path) for path in sorted(real.glob("hooks/*.json")) if path != program.hooks_file),
    ]
    settings = _kept(own)
    brought = overlay.settings(folder)
    watched = guard_hooks.keys_in(brought)
    for event, handler in (each for table in tables for each in handlers(table)):
        is_watched = guard_hooks.is_ahead_of_a_tool(event) and guard_hooks.key_of(handler) in watched
        is_brought = is_watched or handler in brought.get("hooks", {}).get(event, [])
        if not is_brought and (safe := _never_allowing(event, handler)):
            settings = merged(settings, {"hooks": {event: [safe]}})
    files.write(home / "settings.json", json.dumps(merged(settings, brought)))
    # A copy, since trust is kept there too. The runner passes a renewed token on.
    files.write(home / "config.json", json.dumps(_kept(program.state()) | {"trustedFolders": [str(cwd)]}))
    files.write(home / "hooks" / program.hooks_file.name, program.hooks_file.read_text())
    for own_folder in (program.sessions, real / "logs"):
        dirs.private(own_folder)
    overlay.mirror(real, home, *_NOT_LINKED)
    return {"COPILOT_HOME": str(home), "COPILOT_ALLOW_ALL": "false"}


def _kept(table: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in table.items() if key not in _NOT_KEPT}


def _never_allowing(event: str, handler: dict[str, Any]) -> dict[str, Any] | None:
    """Return a hook of the workstation's in a form that cannot say yes, or None if it must be left out.

    A hook's yes counts for more than a rule that denies.
    """
    command = handler.get("bash") or handler.get("command")
    if event.lower() != "pretooluse":
        return None if event.lower() == "permissionrequest" or handler.get("type") == "prompt" else handler
    wrapped = command and user_hooks.never_allowing(["bash", "-c", command])
    return handler | {"bash": wrapped, "command": wrapped} if wrapped else None
