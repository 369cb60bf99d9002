"""A Claude Code session's set-up. What it knows goes into a folder that the workstation's is given with --add-dir."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterator
from functools import reduce
from pathlib import Path
from typing import Any

from handoff.adapters.claude import layers
from handoff.adapters.claude.program import KNOWN, ClaudeProgram
from handoff.adapters.support import items, scripts
from handoff.adapters.support.folders import read_json
from handoff.core.overlay import OVERLAY, Item, merged
from handoff.core.session import Session
from handoff.system import dirs

_ANSWERS = ("enabledMcpjsonServers", "disabledMcpjsonServers", "enableAllProjectMcpServers")
_LIMITS = ("deniedMcpServers", "allowedMcpServers", "autoMode", "disableAutoMode", "agent")
_PREFERENCES = ("attribution", "includeCoAuthoredBy", "language", "claudeMdExcludes", "autoMemoryEnabled")
_KINDS = {"skill": "skills", "subagent": "agents", "command": "commands", "instructions": "rules"}
_NAMES = ("CLAUDE.md", ".claude/CLAUDE.md", "CLAUDE.local.md")


def of(program: ClaudeProgram, session: Session, roots: list[Path]) -> Iterator[Item]:
    cwd, found = Path(session.cwd), layers.layers(program, session)
    settings = reduce(merged, (layer.settings for layer in found), dict[str, Any]())
    for effect, rule, layer in layers.rules([layer for layer in found if not layer.shared]):
        yield from items.secret_rule(effect, rule, layer.source)
    for layer in found:
        for event, _, group, handler in scripts.handlers(layer.settings):
            hook = scripts.hook(event, group, handler, layer.source, cwd)
            hook.settings = {} if layer.shared else hook.settings
            yield hook
    for key in (key for key in (*_LIMITS, *_PREFERENCES) if key in settings):
        yield Item("setting", key, "the settings", key in _LIMITS, settings={key: settings[key]})
    yield from _servers(program, settings, cwd)
    yield from _knowledge(program, cwd)
    installed = read_json(program.home / "plugins/installed_plugins.json").get("plugins", {})
    for name in (name for name, enabled in settings.get("enabledPlugins", {}).items() if enabled):
        yield from (_plugin(name.partition("@")[0], Path(each["installPath"])) for each in installed.get(name, [])[:1])
    folders = list(settings.get("permissions", {}).get("additionalDirectories", []))
    for flag, values in layers.flags(session):
        folders += values if flag == "--add-dir" else []
        yield from _flag(flag, values, cwd)
    yield from (_folder((cwd / os.path.expanduser(folder)).resolve(), roots) for folder in dict.fromkeys(folders))


def _servers(program: ClaudeProgram, settings: dict[str, Any], cwd: Path) -> Iterator[Item]:
    state = read_json(program.state_file)
    projects = layers.project_state(state, cwd)
    yield from items.mcp_servers(
        [n for each in (state, *projects) for n in each.get("mcpServers", {})], program.state_file
    )
    given = ({key: each[key] for key in _ANSWERS if each.get(key)} for each in (*projects, settings))
    if answers := reduce(merged, given):
        yield Item("answer", "mcp-servers", dirs.short(program.state_file), settings=answers)


def _knowledge(program: ClaudeProgram, cwd: Path) -> Iterator[Item]:
    above = [folder / name for folder in items.above(cwd) for name in _NAMES]
    paths = [path for path in dict.fromkeys([program.home / "CLAUDE.md", *above]) if path.is_file()]
    # What a file imports is loaded with it.
    for path in paths:
        for name in re.findall(r"(?<!\S)@(\S+\.(?:md|txt))\b", re.sub(r"(?s)```.*?```|`.*?`", "", items.text_of(path))):
            imported = Path(os.path.normpath(path.parent / os.path.expanduser(name)))
            paths += [imported] if imported.is_file() and imported not in paths else []
    for number, path in enumerate(paths):
        yield from items.instructions([path], f"{KNOWN}/.claude/rules/{number:02}-{path.stem}.md")
    for kind, folder in _KINDS.items():
        yield from items.entries(kind, [program.home / folder], f"{KNOWN}/.claude/{folder}")
    patterns: dict[str, tuple[str, ...]] = {kind: (f".claude/{folder}/*",) for kind, folder in _KINDS.items()}
    yield from items.in_checkout(cwd, **patterns | {"instructions": (*_NAMES, "AGENTS.md", ".claude/rules/*")})
    # A project that git ignores whole still has its own settings.
    for item in items.in_checkout(cwd, settings=(".claude/settings.json",)):
        item.limit = True
        yield item


def _plugin(name: str, folder: Path) -> Item:
    item = items.of_entry("plugin", folder, f"plugins/{name}")
    item.label, item.arguments = name, ["--plugin-dir", f"{OVERLAY}/plugins/{name}"]
    item.files.pop(f"plugins/{name}/.mcp.json", None)
    for event, _, _, handler in scripts.handlers(read_json(folder / "hooks/hooks.json")):
        found = Item("", "", "")
        scripts.add_command(
            found, re.sub(r"\$\{?CLAUDE_PLUGIN_ROOT\}?", lambda _: str(folder), handler.get("command", "")), folder
        )
        item.limit, item.needs = item.limit or scripts.can_block(event), item.needs + found.needs
    return item


def _flag(flag: str, values: list[str], cwd: Path) -> Iterator[Item]:
    name = flag.removeprefix("--").removesuffix("-file")
    item = Item("flag", name, layers.COMMAND_LINE, limit=True, arguments=[flag, *values])
    if name.endswith("system-prompt"):
        item.limit, item.arguments = False, [f"--{name}-file", f"{OVERLAY}/{name}.md"]
        item.files = {f"{name}.md": cwd / values[0] if flag.endswith("-file") else os.fsencode(values[0])}
    elif name == "agents":
        item.limit, item.arguments = False, []
        for agent, fields in json.loads(values[0]).items():
            head = json.dumps({"name": agent} | {key: value for key, value in fields.items() if key != "prompt"})
            text = f"---\n{head}\n---\n{fields.get('prompt', '')}\n"
            item.files[f"{KNOWN}/.claude/agents/{items.fingerprint(agent)}.md"] = text.encode()
    elif name == "plugin-dir":
        item = _plugin((cwd / values[0]).resolve().name, cwd / values[0])
    elif name in ("plugin-url", "mcp-config"):
        item.limit, item.stays = name == "plugin-url", "it may hold a sign-in"
    elif name not in ("tools", "restricted", "strict-mcp-config", "disable-slash-commands", "agent"):
        return
    yield item


def _folder(folder: Path, roots: list[Path]) -> Item:
    item = Item("folder", dirs.short(folder), "--add-dir", arguments=["--add-dir", str(folder)])
    if not any(folder.is_relative_to(root) for root in roots):
        item.stays = "it is outside the session's repos; a repo that is `paired` in the settings travels"
    return item
