"""Guards that are command hooks: the user's own commands that an agent runs ahead of each tool call.

This finds them in a table of settings, makes up a harmless call to try each with, and rewrites each to run under watch
on the workstation, where a crash must not let a call through.
"""

from __future__ import annotations

import copy
import hashlib
import json
import os
import re
import shlex
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from handoff.core.overlay import Item
from handoff.core.readback import WATCH, Guard
from handoff.system import dirs

# How long Claude Code and Codex wait for a hook that names no time.
DEFAULT_SECONDS = 600
# The agent must wait a little longer than the watch does, or a guard that hangs would let its call through.
_MARGIN_SECONDS = 5
_LONGEST_SECONDS = 86400
_COMMAND_KEYS = ("bash", "command")
_WATCHED = re.compile(rf"(?:{WATCH}|--as-guard (?:'[^']*'|\S+)) (\w+)[ .]")
_NOBODY = "00000000-0000-4000-8000-000000000000"


def is_ahead_of_a_tool(event: str) -> bool:
    """Return whether hooks for this event run before a tool call, however the agent spells it."""
    return event.lower() == "pretooluse"


def command_of(handler: dict[str, Any]) -> str:
    """Return a hook's command as a shell would take it, or nothing if it has none."""
    command = str(handler.get("bash") or handler.get("command") or "")
    if "args" not in handler:
        return command
    # Without a shell, the agent still fills in its own variables.
    return re.sub(r"\$\{CLAUDE_\w+\}", r"""'"\g<0>"'""", shlex.join([command, *map(str, handler["args"])]))


def key_of(handler: dict[str, Any]) -> str:
    """Return a hash of a hook's command as the user wrote it, under watch or not. Its guard's key begins with it."""
    command = command_of(handler)
    watched = _WATCHED.search(command)
    return watched[1] if watched else hashlib.sha256(os.fsencode(command)).hexdigest()[:12]


def guard(event: str, matcher: str, handler: dict[str, Any], cwd: Path, variables: dict[str, str]) -> list[Guard]:
    """Return the guard that this hook is, if it is one."""
    in_background = handler.get("async") or handler.get("asyncRewake")
    if not is_ahead_of_a_tool(event) or not command_of(handler) or in_background:
        return []
    tool, arguments = _harmless_call(matcher, cwd)
    # In the fields of Claude Code and Codex, and in Copilot CLI's own.
    call = {"hook_event_name": "PreToolUse", "session_id": _NOBODY, "transcript_path": os.devnull, "cwd": str(cwd)}
    call |= {"permission_mode": "default", "tool_use_id": "trial", "turn_id": "trial", "model": "trial"}
    call |= {"sessionId": _NOBODY, "toolName": tool.lower(), "toolArgs": json.dumps(arguments), "tool_name": tool}
    seconds = min(float(handler.get("timeoutSec") or handler.get("timeout") or DEFAULT_SECONDS), _LONGEST_SECONDS)
    text = json.dumps(call | {"tool_input": arguments, "timestamp": 0})
    # One command may serve several tools, or several plugins.
    use = hashlib.sha256(ascii([tool, variables]).encode()).hexdigest()[:6]
    return [Guard(f"{key_of(handler)}.{use}", command_of(handler), text, str(cwd), seconds, variables)]


def _harmless_call(matcher: str, cwd: Path) -> tuple[str, dict[str, str]]:
    """Return a tool that the matcher takes, and its input. The call is only shown to the guard, and never made."""
    file = {"file_path": str(cwd / "notes.md")}
    calls = {
        "Bash": {"command": "pwd", "description": "Print the working directory"},
        "Read": file,
        "Edit": file | {"old_string": "a", "new_string": "b"},
        "Write": file | {"content": "a\n"},
        "Grep": {"pattern": "a", "path": str(cwd)},
        "WebFetch": {"url": "https://example.com/", "prompt": "Summarise it."},
    }
    for tool, arguments in calls.items():
        with suppress(re.error):
            if matcher in ("", "*") or re.fullmatch(matcher.replace(",", "|"), tool, re.I):
                return tool, arguments
    return next(iter(re.findall(r"[\w-]+", matcher)), "Bash"), {}


def handlers_ahead(table: Any, is_ahead: bool = False) -> Iterator[dict[str, Any]]:
    """Yield each command hook ahead of a tool in a table of settings, however the agent groups them."""
    if isinstance(table, list):
        for each in table:
            yield from handlers_ahead(each, is_ahead)
    elif isinstance(table, dict) and is_ahead and command_of(table):
        yield table
    elif isinstance(table, dict):
        for name, each in table.items():
            if name == "hooks" or is_ahead_of_a_tool(name):
                yield from handlers_ahead(each, is_ahead or name != "hooks")


def keys_in(table: Any) -> set[str]:
    """Return the key of each command hook ahead of a tool in a table of settings."""
    return set(map(key_of, handlers_ahead(table)))


def under_watch(table: Any, guards: list[Guard]) -> Any:
    """Return a copy of the settings in which each of these guards runs under watch."""
    watched = copy.deepcopy(table)
    by_key = {each.key.partition(".")[0]: each for each in guards if not each.has_copy}
    for handler in handlers_ahead(watched):
        if found := by_key.get(key_of(handler)):
            command = f"{WATCH} {found.key} {found.seconds:g} {shlex.quote(command_of(handler))}"
            handler.pop("args", None)
            handler.update({key: command for key in _COMMAND_KEYS if key in handler})
            is_for_copilot = "bash" in handler or "timeoutSec" in handler
            handler["timeoutSec" if is_for_copilot else "timeout"] = int(found.seconds) + _MARGIN_SECONDS
    return watched


def sign(event: str, handler: dict[str, Any]) -> str:
    """Return the sign that shows that an agent has loaded this hook."""
    if is_ahead_of_a_tool(event) and command_of(handler):
        return f"guard {key_of(handler)}"
    return f"hook {event.lower()} {command_of(handler) or handler.get('url') or handler.get('prompt')}"


def without_its_script(item: Item) -> list[Guard]:
    """Return a trial for a repo's hook at another event, whose script lies in the home folder.

    Such a hook may do anything, so it is run only where that script is missing, to see whether it then blocks.
    """
    handlers = [
        each for groups in item.settings["hooks"].values() for group in groups for each in group.get("hooks", [group])
    ]
    command = command_of(handlers[0])
    for script in item.moves:
        below = dirs.below_home(script)
        named = shlex.quote(script) if script in command or not below else f'"$HOME"/{shlex.quote(below)}'
        trial = f"test -e {named} && exit 0\n{command}"
        return [Guard(f"{key_of(handlers[0])}-own", trial, "{}", "/", DEFAULT_SECONDS, has_copy=True)]
    return []
