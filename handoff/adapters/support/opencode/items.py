"""Collecting an opencode session's set-up as items. On the workstation they form a configuration folder."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import reduce
from pathlib import Path
from typing import Any

from handoff.adapters.support import hook_settings, items, mcp_servers
from handoff.adapters.support.opencode.program import SharedProgram
from handoff.core.errors import Failure
from handoff.core.overlay import Item, merged
from handoff.system import dirs

CONFIG = "config"
FOLDERS = {"skill": "skills", "subagent": "agents", "command": "commands", "plugin": "plugins"}
_BLOCKING = r"execute\.before|permission\.(ask\b|hook)|Permissions|chat\.message|hook\(\s*[\"'](prompt|create\.before)"
_PROVIDED = r"@opencode(-ai)?/"


def own_settings(program: SharedProgram) -> dict[str, Any]:
    """Return the user's settings from all of opencode's files, leaving out any that cannot be read."""
    found = []
    for name in ("config.json", "opencode.json", "opencode.jsonc"):
        with suppress(Failure):
            found.append(hook_settings.read(program.config / name))
    return reduce(merged, found, dict[str, Any]())


def servers(settings: dict[str, Any]) -> dict[str, Any]:
    """Return the MCP servers in these settings, by name."""
    table = settings.get("mcp", {})
    return {name: each for name, each in table.get("servers", table).items() if isinstance(each, dict)}


def collect(program: SharedProgram, cwd: Path) -> Iterator[Item]:
    """Yield the instructions, skills, subagents, commands, plugins and settings of a session in this folder."""
    config = program.config
    home = program.user_home
    settings = own_settings(program)
    paths = items.first_file(config, "AGENTS.md")
    if program.major == 1:
        paths = paths or items.first_file(home, ".claude/CLAUDE.md")
    else:
        paths += [path for folder in items.above(cwd) for path in items.first_file(folder, "AGENTS.md")]
    named = [os.path.expanduser(each) for each in settings.get("instructions", [])]
    paths += [Path(each) for each in named if os.path.isabs(each) and os.path.isfile(each)]
    yield from items.instructions(paths, f"{CONFIG}/AGENTS.md")
    for kind, name in FOLDERS.items():
        folders = [config / name, config / name[:-1]]
        if kind == "skill":
            folders += [home / ".agents/skills", home / ".claude/skills"]
        yield from map(judged, items.entries(kind, folders, f"{CONFIG}/{name}"))
    source = dirs.short(config / "opencode.json")
    for kind, key in (("subagent", "agent"), ("subagent", "agents"), ("command", "command"), ("command", "commands")):
        yield from (
            Item(kind, name, source, settings={key: {name: _inlined(each, config)}})
            for name, each in settings.get(key, {}).items()
        )
    if relative := [each for each in named if not os.path.isabs(each) and "://" not in each]:
        yield Item("setting", "instructions", source, settings={"instructions": relative})
    if off := {tool: False for tool, on in settings.get("tools", {}).items() if on is False}:
        yield Item("setting", "tools", source, True, settings={"tools": off})
    for key in ("plugin", "plugins"):
        yield from (_named_plugin(key, each, config, source) for each in settings.get(key, []))
    for path in (folder / name for folder in items.within(cwd) for name in ("opencode.json", "opencode.jsonc")):
        with suppress(Failure):
            for entry in hook_settings.read(path).get("plugin", []):
                yield replace(_named_plugin("plugin", entry, path.parent, dirs.short(path)), shared=str(path))
    yield from mcp_servers.as_items(
        servers(settings),
        config / "opencode.json",
        lambda server: [*program.adds_server, *mcp_servers.with_url(server)],
    )
    own: dict[str, tuple[str, ...]] = {k: (f".opencode/{n}/*", f".opencode/{n[:-1]}/*") for k, n in FOLDERS.items()}
    own["skill"] += (".claude/skills/*", ".agents/skills/*")
    yield from map(judged, items.in_checkout(cwd, instructions=("AGENTS.md", "CLAUDE.md"), **own))


def _inlined(value: Any, config: Path) -> Any:
    """Return the setting with the text of each prompt that it names as {file:NAME}.

    opencode would not start without that file.
    """

    def text(named: re.Match[str]) -> str:
        path = config / os.path.expanduser(named[1])
        return json.dumps(items.text_of(path))[1:-1] if path.is_file() and path.suffix in (".md", ".txt") else ""

    return json.loads(re.sub(r"\{file:([^}]+)\}", text, json.dumps(value, ensure_ascii=False)))


def judged(item: Item) -> Item:
    """Return the item, marked as a limit if it is a plugin that can block."""
    return items.as_plugin(item, _BLOCKING, _PROVIDED) if item.kind == "plugin" else item


def _named_plugin(key: str, entry: Any, config: Path, source: str) -> Item:
    """Return the item for a plugin that the settings name.

    A package is fetched by the workstation's opencode. Its code is not at hand, so it counts as a limit.
    """
    if isinstance(entry, list):
        name = str(entry[0])
    elif isinstance(entry, dict):
        name = str(entry.get("package"))
    else:
        name = str(entry)
    path = config / os.path.expanduser(name.removeprefix("file://"))
    if name.startswith(("file:", ".", "/", "~")) and path.is_file():
        return judged(items.from_path("plugin", path, f"{CONFIG}/plugins/{path.name}"))
    stays = "it is a folder on the laptop" if name.startswith(("file:", ".", "/", "~")) else ""
    return Item("plugin", name.rpartition("/")[2], source, True, stays, settings={key: [entry]})
