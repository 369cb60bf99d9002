"""Collecting an OMP session's set-up as items.

What it knows goes into one extension package, and its settings into one --config file.
"""

from __future__ import annotations

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from handoff.adapters.omp import effective_settings
from handoff.adapters.omp.program import OmpProgram
from handoff.adapters.support import items, mcp_servers
from handoff.adapters.support.arguments import COMMAND_LINE
from handoff.adapters.support.documents import read_json
from handoff.adapters.support.pi.items import BLOCKING, as_extension, prompts
from handoff.core.overlay import HOLDS_A_SECRET, IN_WORKTREES, OVERLAY, Item
from handoff.core.session import Session
from handoff.system import dirs

PACKAGE = "package"
_PROVIDED = r"@(oh-my-pi|mariozechner|earendil-works)/|(@sinclair/)?typebox|zod"
_KINDS = {"subagent": "agents", "command": "commands", "prompt": "prompts", "rule": "rules", "tool": "tools"}
OFF_LISTS = ("disabledExtensions", "disabledProviders")
_LIMITS = ("tools", "bash", "bashInterceptor", "eval", "task", "ttsr", "secrets", "mcp", *OFF_LISTS)
_PREFERENCES = ("personality", "includeWorkspaceTree", "skills")
# These name files of the laptop, or models that the workstation may lack.
_STAY = ("patterns", "customDirectories", "agentModelOverrides")
_CONTEXT = ("AGENTS.md", "CLAUDE.md")


def collect(program: OmpProgram, session: Session) -> Iterator[Item]:
    """Yield the session's settings, instructions, skills, extensions and flags."""
    cwd = Path(session.cwd)
    home = program.home
    given = effective_settings.flags(program, session)
    settings = effective_settings.in_force(program, session)
    yield from _settings(settings, dirs.short(program.settings_file()))
    yield from _knowledge(program, cwd, settings)
    yield from prompts(home, cwd / ".omp", given)
    named = [
        *settings.get("extensions", []),
        *(values[0] for flag, values in given if flag in effective_settings.EXTENSIONS),
    ]
    found = items.entries("extension", [home / "extensions"], "extensions")
    found += [each for when in ("pre", "post") for each in items.entries("extension", [home / "hooks" / when], when)]
    found += [
        items.from_path("extension", path, f"named/{path.name}")
        for name in named
        if (path := cwd / os.path.expanduser(name)).exists() and not path.is_relative_to(cwd / ".omp/extensions")
    ]
    for item in found:
        if f"extension-module:{item.label}" not in settings.get("disabledExtensions", []):
            yield as_extension(item, _PROVIDED)
    yield from installed(program)
    if off := read_json(home / "mcp.json").get("disabledServers"):
        disabled = {"disabledExtensions": [f"mcp:{name}" for name in off]}
        yield Item("setting", "disabledServers", dirs.short(home / "mcp.json"), True, settings=disabled)
    for flag, values in given:
        if flag in (*effective_settings.SWITCHES, *effective_settings.LISTS):
            yield Item("flag", flag.lstrip("-"), COMMAND_LINE, True, arguments=[flag, *values])
        elif flag == "--plugin-dir":
            item = items.as_plugin(
                items.from_path("plugin", cwd / values[0], f"plugins/{Path(values[0]).name}"), BLOCKING, _PROVIDED
            )
            item.arguments = [flag, f"{OVERLAY}/plugins/{Path(values[0]).name}"]
            yield item
    own: dict[str, tuple[str, ...]] = {kind: (f".omp/{folder}/*",) for kind, folder in _KINDS.items()}
    own |= {"skill": (".omp/skills/*", ".agents/skills/*", ".claude/skills/*")}
    own |= {"extension": (".omp/extensions/*", ".omp/hooks/*/*"), "instructions": (*_CONTEXT, ".omp/*.md")}
    for item in items.in_checkout(cwd, **own):
        yield items.as_plugin(item, BLOCKING, _PROVIDED) if item.kind == "extension" else item


def _settings(settings: dict[str, Any], source: str) -> Iterator[Item]:
    """Yield the settings that travel, and name the rules and files that hold a secret."""
    for key, value in settings.items():
        if key in (*_LIMITS, *_PREFERENCES):
            kept = value
            if isinstance(value, dict):
                kept = {name: each for name, each in value.items() if name not in _STAY or key == "bashInterceptor"}
            yield Item("setting", key, source, key in _LIMITS, settings={key: kept})
        elif isinstance(value, dict) and value.get("enabled") is False:
            yield Item("setting", key, source, True, settings={key: {"enabled": False}})
    kept_rules = []
    for rule in settings.get("bash", {}).get("patterns", []):
        secret = items.secret_rule(str(rule.get("approval")), str(rule.get("match")), source)
        yield from secret
        if not secret:
            kept_rules.append(rule)
    if kept_rules:
        yield Item("rules", "bash", source, True, settings={"bash": {"patterns": kept_rules}})
    if settings.get("secrets", {}).get("enabled"):
        # What it hides from the model.
        for path in filter(Path.is_file, [Path(os.path.expanduser(source)).with_name("secrets.yml")]):
            yield Item("setting", "secrets.yml", dirs.short(path), True, HOLDS_A_SECRET)


def _knowledge(program: OmpProgram, cwd: Path, settings: dict[str, Any]) -> Iterator[Item]:
    """Yield the user's instructions, skills, subagents, commands, rules and tools."""
    home = program.home
    shared = [program.user_home / name for name in (".agent", ".agents")]
    own = [folder / "AGENTS.md" for folder in (home, *shared) if (folder / "AGENTS.md").is_file()][:1]
    below_home = [folder for folder in items.above(cwd) if program.user_home in folder.parents]
    context = [*own, *(path for folder in below_home for path in items.first_file(folder, *_CONTEXT))]
    # It reads one in each folder above its own.
    yield from items.instructions(items.with_imports(context), f"{IN_WORKTREES}AGENTS.md")
    for path in items.first_file(home, "RULES.md"):
        rule = b"---\nalwaysApply: true\n---\n" + path.read_bytes()
        yield Item("instructions", dirs.short(path), dirs.short(path), files={f"{PACKAGE}/rules/user-rules.md": rule})
    named = [Path(os.path.expanduser(folder)) for folder in settings.get("skills", {}).get("customDirectories", [])]
    folders = [*named, home / "skills", *(folder / "skills" for folder in shared), home / "managed-skills"]
    if "claude" in settings.get("enabledProviders", []):
        folders.append(program.user_home / ".claude/skills")
    yield from items.entries("skill", folders, f"{PACKAGE}/skills")
    for kind, folder in _KINDS.items():
        for item in items.entries(kind, [home / folder], f"{PACKAGE}/{folder}"):
            yield items.as_plugin(item, BLOCKING, _PROVIDED) if kind == "tool" else item


def installed(program: OmpProgram) -> Iterator[Item]:
    """Yield the MCP servers and packages, which each machine must have installed for itself."""
    for path in (program.home / "mcp.json", program.home / ".mcp.json"):
        # OMP adds a server only in its UI.
        yield from mcp_servers.as_items(read_json(path).get("mcpServers", {}), path, adding=None)
    plugins = program.root / "plugins"
    folders = {
        name: plugins / "node_modules" / name for name in read_json(plugins / "package.json").get("dependencies", {})
    }
    for name, copies in read_json(plugins / "installed_plugins.json").get("plugins", {}).items():
        folders[name] = Path(copies[0]["installPath"]) if copies else plugins / name
    for name, folder in folders.items():
        limit = not folder.exists() or items.as_plugin(items.from_path("", folder, ""), BLOCKING, "").limit
        yield Item("package", name, dirs.short(plugins), limit, "the workstation has not installed it")
