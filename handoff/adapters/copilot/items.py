"""Collecting a Copilot CLI session's set-up as items. On the workstation they form a home: see handoff_home.py."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterator
from dataclasses import replace
from functools import reduce
from pathlib import Path
from typing import Any

from handoff.adapters.base.folders import checkout_of, main_checkout_of
from handoff.adapters.copilot import hooks, readback
from handoff.adapters.copilot.discovery import Found
from handoff.adapters.copilot.handoff_home import HOME, handlers
from handoff.adapters.copilot.program import CopilotProgram
from handoff.adapters.support import (
    arguments,
    guard_hooks,
    hook_settings,
    items,
    launch_options,
    mcp_servers,
    readback_signs,
    user_hooks,
)
from handoff.adapters.support.arguments import COMMAND_LINE
from handoff.adapters.support.documents import read_json
from handoff.core.overlay import MCP_SERVER, OVERLAY, Item, merged
from handoff.core.session import Session
from handoff.system import dirs

_LIMITS = (
    "deniedUrls",
    "sandbox",
    "disabledMcpServers",
    "disabledSkills",
    "askUser",
    "memory",
    "extensions",
    "disabledHooks",
)
_PREFERENCES = ("allowedUrls", "includeCoAuthoredBy", "effortLevel", "experimental", "stayInAutopilot")
_RULES = ("--allow-tool", "--deny-tool", "--allow-url", "--deny-url")
_FLAGS: dict[str, int | None] = {
    **dict.fromkeys(("--allow-all-tools", "--allow-all-paths", "--allow-all-urls", "--disallow-temp-dir"), 0),
    **dict.fromkeys(("--disable-builtin-mcps", "--no-custom-instructions", "--no-ask-user", "--sandbox"), 0),
    **dict.fromkeys(("--agent", "--disable-mcp-server", "--max-ai-credits", "--max-autopilot-continues"), 1),
    **dict.fromkeys(("--add-dir", "--plugin-dir", "--additional-mcp-config"), 1),
    **dict.fromkeys((*_RULES, "--available-tools", "--excluded-tools", "--secret-env-vars"), None),
}
# What a folder's trust lets it run.
_NEEDS_TRUST = (
    ".github/hooks/*",
    ".github/extensions/*",
    ".github/copilot/*",
    ".claude/settings*",
    ".mcp.json",
    ".github/*p.json",
)
# How long it waits for a hook that names no time.
_HOOK_SECONDS = 30
# The events with which an extension can block something.
_BLOCKING = "onPreToolUse|onPermissionRequest|onUserPromptSubmitted"
# The package that Copilot CLI has for its extensions.
_PROVIDED = "@github/copilot-sdk"


def launch_of(session: Session) -> dict[str, Any]:
    """Return the flags and variables of the session's process, or else of the last one that gave it a prompt."""
    found = session.state.pid and hooks.launch_of(session.state.pid)
    found = found or launch_options.last_record(session.agent, session.id, "launch").get("launch")
    return dict(found or {"options": ["-p"], "variables": {}})


def flags(session: Session) -> list[tuple[str, list[str]]]:
    """List those flags of the session that bear on its set-up."""
    return _flags_of(launch_of(session))


def _flags_of(launch: dict[str, Any]) -> list[tuple[str, list[str]]]:
    by_variable = launch["variables"].get("COPILOT_ALLOW_ALL", "").strip().lower() in ("true", "1", "yes", "on", "y")
    words = ["--allow-all-tools", *launch["options"]] if by_variable else launch["options"]
    return list(arguments.given(words, _FLAGS))


def in_force(program: CopilotProgram, cwd: Path | None) -> dict[str, Any]:
    """Return the settings in force in a folder or, without one, the user's own.

    Claude Code's files are left out, since Copilot CLI reads only hooks and plugins from them.
    """
    paths = program.settings_files(cwd) if cwd else [program.home / "settings.json"]
    tables = [hook_settings.read(path) for path in paths if path.parent.name != ".claude"]
    return dict(reduce(merged, tables))


def collect(program: CopilotProgram, session: Session, roots: list[Path], found: Found | None) -> list[Item]:
    """Return the items, with the signs of what Copilot CLI has `found` for the session's folder."""
    listed = list(_items(program, session, roots, found))
    if found:
        readback_signs.attach(listed, readback.knowledge(found, checkout_of(Path(session.cwd))))
    return listed


def _items(program: CopilotProgram, session: Session, roots: list[Path], found: Found | None) -> Iterator[Item]:
    """Yield the session's settings, hooks, approvals, servers, instructions, plugins and flags."""
    cwd = Path(session.cwd)
    home = program.home
    launch = launch_of(session)
    own = in_force(program, None)
    settings = in_force(program, cwd)
    top = checkout_of(cwd)
    for key in (*_LIMITS, *_PREFERENCES):
        # A repo can add limits, and nothing else.
        table = settings if key in _LIMITS and key != "sandbox" else own
        if key in table:
            yield Item("setting", key, dirs.short(home / "settings.json"), key in _LIMITS, settings={key: table[key]})
    hook_files = [
        *sorted(home.glob("hooks/*.json")),
        *program.settings_files(cwd),
        *sorted(top.glob(".github/hooks/*.json")),
    ]
    # It may list further files, such as an administrator's. A plugin's go with the plugin.
    hook_files += [
        top / hook.get("source", "") for hook in (found.hooks if found else []) if hook.get("origin") != "plugin"
    ]
    for path in {path.resolve(): path for path in hook_files if path.suffix == ".json"}.values():
        if path.resolve() != program.hooks_file.resolve():
            yield from _hooks(path, top, found, bool(settings.get("disabledHooks")))
    yield from _approvals(program, cwd, roots)
    yield from _distrust(program, session, launch)
    yield from servers(program)
    yield from _knowledge(program, session, launch, own)
    for plugin in program.state().get("installedPlugins", []):
        name = f"{plugin.get('name')}@{plugin.get('marketplace')}"
        if settings.get("enabledPlugins", {}).get(name, plugin.get("enabled")) and plugin.get("cache_path"):
            yield from _plugin(plugin["name"], Path(os.path.expanduser(plugin["cache_path"])))
    for flag, values in _flags_of(launch):
        yield from _flag(flag, values, cwd)


def servers(program: CopilotProgram) -> list[Item]:
    """Return an item for each of the user's MCP servers."""
    path = program.home / "mcp-config.json"
    return mcp_servers.as_items(hook_settings.read(path).get("mcpServers", {}), path, _adding)


def _adding(server: mcp_servers.Server) -> list[str]:
    return ["copilot", "mcp", "add", *mcp_servers.with_transport(server)]


def _hooks(path: Path, top: Path, found: Found | None, some_are_off: bool) -> Iterator[Item]:
    """Yield an item for each hook in the file, unless it is known to be switched off."""
    for event, handler, runs in readback.hooks_in(path, top, found):
        if runs is False:
            continue
        command = {"command": handler.get("bash") or handler.get("command", "")}
        item = user_hooks.hook(event, {}, handler | command, dirs.short(path), top / handler.get("cwd", ""))
        if "timeout" not in handler and "timeoutSec" not in handler:
            for guard in item.check.guards:
                guard.seconds = _HOOK_SECONDS
        item.shared = str(path) if path.is_relative_to(top) else ""
        if runs is None:
            item.check.signs = []
        # The list of those that are off names a hook by a hash, which changes with its paths.
        if runs is None and some_are_off and item.limit and not item.shared:
            item.stays = "it may be one of those that you have switched off; delete those from their files"
        yield replace(item, settings={"hooks": {event: [handler]}})


def _approvals(program: CopilotProgram, cwd: Path, roots: list[Path]) -> Iterator[Item]:
    """Yield what the user has allowed in this repo for good."""
    path = program.home / "permissions-config.json"
    saved = read_json(path).get("locations", {})
    if given := saved.get(str(checkout_of(cwd))) or saved.get(str(main_checkout_of(cwd))):
        folders = [each for each in given.get("allowed_directories", []) if any(map(Path(each).is_relative_to, roots))]
        kept = {"tool_approvals": given.get("tool_approvals", [])} | (
            {"allowed_directories": folders} if folders else {}
        )
        content = json.dumps({"locations": {str(checkout_of(cwd)): kept}})
        yield Item("answer", "approvals", dirs.short(path), files={f"{HOME}/{path.name}": content.encode()})


def _distrust(program: CopilotProgram, session: Session, launch: dict[str, Any]) -> Iterator[Item]:
    """Yield a limit that cannot travel, if trusting the folder would load more than the session had.

    The UI opens only in a trusted folder, so a session that has had no UI may never have been trusted.
    """
    cwd = Path(session.cwd)
    trusted = program.state().get("trustedFolders", [])
    has_ui = not {"-p", "--prompt"}.intersection(word.partition("=")[0] for word in launch["options"])
    if not has_ui and not any(each.is_relative_to(top) for top in trusted for each in (cwd, main_checkout_of(cwd))):
        for path in [path for pattern in _NEEDS_TRUST for path in checkout_of(cwd).glob(pattern)][:1]:
            stays = (
                f"its UI would load {path.name} there; open `copilot` in the folder, and have it remember your trust"
            )
            yield Item(
                "setting", "untrusted-folder", dirs.short(program.home / "config.json"), True, stays, text=str(cwd)
            )


def _knowledge(
    program: CopilotProgram, session: Session, launch: dict[str, Any], settings: dict[str, Any]
) -> Iterator[Item]:
    """Yield the instructions, skills, subagents and extensions."""
    home = program.home
    variables = program.environment | launch["variables"]

    def folders(variable: str) -> list[Path]:
        return [
            Path(os.path.expanduser(name.strip())) for name in variables.get(variable, "").split(",") if name.strip()
        ]

    added = folders("COPILOT_CUSTOM_INSTRUCTIONS_DIRS")
    paths = items.first_file(home, "copilot-instructions.md")
    paths += [path for folder in added for path in items.first_file(folder, "AGENTS.md")]
    yield from items.instructions(items.with_imports(paths), f"{HOME}/copilot-instructions.md")
    by_path = [home / "instructions", *(folder / ".github/instructions" for folder in added)]
    yield from items.entries("instructions", by_path, f"{HOME}/instructions")
    named = [
        *(Path(os.path.expanduser(name)) for name in settings.get("skillDirectories", [])),
        *folders("COPILOT_SKILLS_DIRS"),
    ]
    yield from items.entries("skill", [home / "skills", program.user_home / ".agents/skills", *named], f"{HOME}/skills")
    yield from items.entries("subagent", [home / "agents"], f"{HOME}/agents")
    if settings.get("experimental"):
        for item in items.entries("extension", [home / "extensions"], f"{HOME}/extensions"):
            yield items.as_plugin(item, _BLOCKING, _PROVIDED)
    yield from items.in_checkout(
        Path(session.cwd),
        instructions=(
            "AGENTS.md",
            "CLAUDE.md",
            "GEMINI.md",
            ".github/copilot-instructions.md",
            ".github/instructions/*",
        ),
        skill=(".github/skills/*", ".agents/skills/*", ".claude/skills/*"),
        subagent=(".github/agents/*",),
    )


def _plugin(name: str, folder: Path) -> Iterator[Item]:
    """Yield a plugin without its MCP servers, and an item that names those."""
    item = items.from_path("plugin", folder, f"plugins/{name}")
    item.label = name
    item.arguments = ["--plugin-dir", f"{OVERLAY}/plugins/{name}"]
    has_servers = False
    for file, path in [(file, path) for file, path in item.files.items() if isinstance(path, Path)]:
        table = read_json(path) if path.name in ("plugin.json", "hooks.json") else {}
        if re.fullmatch(r"\.?mcp(-config)?\.json", path.name):
            del item.files[file]
            has_servers = True
        elif table.pop("mcpServers", None):
            item.files[file] = json.dumps(table).encode()
            has_servers = True
        for event, handler in handlers(table) if isinstance(table.get("hooks"), dict) else []:
            item.limit |= user_hooks.can_block(event)
            variables = dict.fromkeys(("PLUGIN_ROOT", "COPILOT_PLUGIN_ROOT", "CLAUDE_PLUGIN_ROOT"), str(folder))
            item.check.guards += guard_hooks.guard(event, handler.get("matcher", ""), handler, folder, variables)
    if has_servers:
        yield Item(MCP_SERVER, name, dirs.short(folder), stays="it is a plugin's, and its definition may hold a key")
    yield item


def _flag(flag: str, values: list[str], cwd: Path) -> Iterator[Item]:
    """Yield the items for one flag of the session's command line."""
    name = flag.removeprefix("--")
    if flag == "--add-dir":
        # These are found with the folders of /add-dir.
        return
    if flag == "--plugin-dir":
        yield from _plugin((cwd / values[0]).resolve().name, cwd / values[0])
    elif flag == "--additional-mcp-config":
        yield Item("flag", name, COMMAND_LINE, stays="it may hold a sign-in")
    elif flag in _RULES:
        for rule in values or [""]:
            words = [f"{flag}={rule}" if rule else flag]
            yield from items.secret_rule(name.partition("-")[0], rule, COMMAND_LINE) or [
                Item("flag", name, COMMAND_LINE, "deny" in flag, arguments=words)
            ]
    else:
        yield Item("flag", name, COMMAND_LINE, "allow-all" not in flag, arguments=[flag, *values])
