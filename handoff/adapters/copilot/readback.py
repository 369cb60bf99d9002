"""Copilot CLI's list of what it finds, as signs, so that the laptop's and the workstation's can be compared."""

from __future__ import annotations

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from handoff.adapters.copilot.discovery import Found
from handoff.adapters.copilot.handoff_home import handlers
from handoff.adapters.support import guard_hooks, hook_settings
from handoff.core.readback import Loaded


def hooks_in(path: Path, top: Path, found: Found | None) -> Iterator[tuple[str, dict[str, Any], bool | None]]:
    """Yield the event and handler of each hook in a file, and whether it runs. None if the list does not tell.

    The list has no commands, so a hook ahead of a tool is known by its position, and any other only by its file.
    """
    written = list(handlers(hook_settings.read(path)))
    listed = (
        [hook for hook in found.hooks if (top / hook.get("source", "")).resolve() == path.resolve()] if found else []
    )
    is_skipped = found is not None and not listed and any(str(path) in error for error in found.errors)
    ahead = [hook["enabled"] for hook in listed if guard_hooks.is_ahead_of_a_tool(hook["hookType"])]
    in_step = len(ahead) == sum(guard_hooks.is_ahead_of_a_tool(event) for event, _ in written)
    others = {hook["enabled"] for hook in listed if not guard_hooks.is_ahead_of_a_tool(hook["hookType"])}
    for event, handler in written:
        if is_skipped:
            yield event, handler, False
        elif guard_hooks.is_ahead_of_a_tool(event):
            yield event, handler, ahead.pop(0) if in_step else None
        else:
            yield event, handler, next(iter(others)) if len(others) == 1 else None


def knowledge(found: Found, top: Path) -> Iterator[tuple[str, str, Path]]:
    """Yield the kind, name and file of each skill and subagent that is not built in."""
    for kind, listed in (("skill", found.skills), ("subagent", found.agents)):
        for each in listed:
            is_users = each.get("path") and not str(each.get("source")).startswith("builtin")
            if is_users and each.get("enabled", True) and each["name"] != "handoff":
                yield kind, each["name"], top / each["path"]


def loaded(found: Found, top: Path) -> Loaded:
    """Return the signs of the skills, subagents and hooks that Copilot CLI has found."""
    signs = {f"{kind} {name}" for kind, name, _ in knowledge(found, top)}
    for path in {top / hook.get("source", "") for hook in found.hooks}:
        hooks = hooks_in(path, top, found) if path.suffix == ".json" else []
        signs |= {guard_hooks.sign(event, handler) for event, handler, runs in hooks if runs is not False}
    return Loaded(signs, {"": found.errors[0]} if found.errors else {})
