"""A Claude Code session's set-up. What it knows goes into a folder that the workstation's is given with --add-dir."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterator
from dataclasses import replace
from functools import reduce
from pathlib import Path
from typing import Any

from handoff.adapters.claude import layers
from handoff.adapters.claude.program import KNOWN, ClaudeProgram
from handoff.adapters.support import items, scripts
from handoff.adapters.support.arguments import COMMAND_LINE
from handoff.adapters.support.documents import read_json
from handoff.adapters.support.folders import checkout_of
from handoff.core import secrets
from handoff.core.overlay import MCP_SERVER, OVERLAY, Item, merged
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
    for effect, rule, layer in layers.rules(found):
        yield from items.secret_rule(effect, rule, layer.source, layer.shared)
        # The overlay gives a second one, for the place that a skill's script has there.
        if effect != "allow" and rule.startswith("Bash(") and "/.claude/" in rule and not secrets.in_command(rule):
            yield Item("rule", items.fingerprint(rule), layer.source, True, settings={"permissions": {effect: [rule]}})
    for layer in found:
        for event, _, group, handler in scripts.handlers(layer.settings):
            yield replace(scripts.hook(event, group, handler, layer.source, cwd), shared=layer.shared)
    for key in (key for key in (*_LIMITS, *_PREFERENCES) if key in settings):
        yield Item("setting", key, "the settings", key in _LIMITS, settings={key: settings[key]})
    yield from _servers(program, settings, cwd)
    yield from _knowledge(program, cwd)
    installed = read_json(program.home / "plugins/installed_plugins.json").get("plugins", {})
    for name in (name for name, enabled in settings.get("enabledPlugins", {}).items() if enabled):
        copies = installed.get(name, [])
        for copy in copies[:1] if isinstance(copies, list) else [copies]:
            yield from _plugin(name.partition("@")[0], Path(copy["installPath"]))
    folders = list(settings.get("permissions", {}).get("additionalDirectories", []))
    for flag, values in layers.flags(session):
        folders += values if flag == "--add-dir" else []
        yield from _flag(flag, values, cwd)
    yield from (
        items.added_folder((cwd / os.path.expanduser(folder)).resolve(), roots) for folder in dict.fromkeys(folders)
    )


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
    # What a file imports is loaded with it: for a project's, once the user has allowed that.
    state = layers.project_state(read_json(program.state_file), cwd)
    if any(each.get("hasClaudeMdExternalIncludesApproved") for each in state):
        paths += [folder / name for folder in items.within(cwd) for name in _NAMES if (folder / name).is_file()]
    paths = items.with_imports(paths)
    for number, path in enumerate(path for path in paths if not path.is_relative_to(checkout_of(cwd))):
        yield from items.instructions([path], f"{KNOWN}/.claude/rules/{number:02}-{path.stem}.md")
    for kind, folder in _KINDS.items():
        yield from items.entries(kind, [program.home / folder], f"{KNOWN}/.claude/{folder}")
    patterns: dict[str, tuple[str, ...]] = {kind: (f".claude/{folder}/*",) for kind, folder in _KINDS.items()}
    yield from items.in_checkout(cwd, **patterns | {"instructions": (*_NAMES, "AGENTS.md", ".claude/rules/*")})


def _plugin(name: str, folder: Path) -> Iterator[Item]:
    top, manifest = f"plugins/{name}", read_json(folder / ".claude-plugin/plugin.json")
    item = items.of_entry("plugin", folder, top)
    item.label, item.arguments = name, ["--plugin-dir", f"{OVERLAY}/{top}"]
    unused = re.compile(r"(?i)(\.mcp\.json|(readme|changelog)\.md|(tests?|docs|examples|\.github)/.*)")
    item.files = {file: path for file, path in item.files.items() if not unused.fullmatch(file[len(top) + 1 :])}
    servers = manifest.pop("mcpServers", None)
    if servers or (folder / ".mcp.json").exists():
        yield Item(MCP_SERVER, name, dirs.short(folder), stays="it is a plugin's, and its definition may hold a key")
    if servers:
        item.files[f"{top}/.claude-plugin/plugin.json"] = json.dumps(manifest).encode()
    own = manifest.get("hooks", {})
    own = (
        read_json(folder / own)
        if isinstance(own, str)
        else {"hooks": own.get("hooks", own)}
        if isinstance(own, dict)
        else {}
    )
    for event, _, group, handler in (*scripts.handlers(read_json(folder / "hooks/hooks.json")), *scripts.handlers(own)):
        command = re.sub(r"\$\{?CLAUDE_PLUGIN_ROOT\}?", lambda _: str(folder), handler.get("command", ""))
        hook = scripts.hook(event, group, handler | {"command": command}, "", folder)
        item.limit |= hook.limit
        item.needs += [need for need in hook.needs if not Path(os.path.expanduser(need)).is_relative_to(folder)]
    yield item


def _flag(flag: str, values: list[str], cwd: Path) -> Iterator[Item]:
    name = flag.removeprefix("--").removesuffix("-file")
    item = Item("flag", name, COMMAND_LINE, limit=True, arguments=[flag, *values])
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
        yield from _plugin((cwd / values[0]).resolve().name, cwd / values[0])
        return
    elif name in ("plugin-url", "mcp-config"):
        item.limit, item.stays = name == "plugin-url", "it may hold a sign-in"
    elif name not in ("tools", "restricted", "strict-mcp-config", "disable-slash-commands", "agent", "setting-sources"):
        return
    yield item
