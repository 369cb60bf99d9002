"""Collecting a Claude Code session's set-up as items.

Its instructions, skills and subagents go into one folder, which the workstation's Claude Code gets with --add-dir.
"""

from __future__ import annotations

import json
import os
import re
import shlex
from collections.abc import Iterator
from dataclasses import replace
from functools import reduce
from pathlib import Path
from typing import Any

from handoff.adapters.base.folders import checkout_of, main_checkout_of
from handoff.adapters.claude import effective_settings, preferences, readback
from handoff.adapters.claude.effective_settings import SetUp
from handoff.adapters.claude.program import KNOWN, ClaudeProgram
from handoff.adapters.claude.set_up_query import Answers
from handoff.adapters.support import guard_hooks, items, mcp_servers, readback_signs, user_hooks
from handoff.adapters.support.arguments import COMMAND_LINE
from handoff.adapters.support.documents import read_json
from handoff.core.overlay import MCP_SERVER, OVERLAY, Item, merged
from handoff.core.readback import Check
from handoff.system import dirs

_ANSWERS = ("enabledMcpjsonServers", "disabledMcpjsonServers", "enableAllProjectMcpServers")
_KINDS = {"skill": "skills", "subagent": "agents", "command": "commands", "instructions": "rules"}
# The agent's own notes are among its memory files too, and travel by themselves.
_INSTRUCTION_TYPES = ("Managed", "User", "Project", "Local")
_NAMES = ("CLAUDE.md", ".claude/CLAUDE.md", "CLAUDE.local.md")
# In the overlay: a plugin of ours, since an output style can be given to one session in no other way.
_STYLE_PLUGIN = "style"
# The flags that are limits, and travel as they are.
_LIMITING = ("tools", "restricted", "strict-mcp-config", "disable-slash-commands", "agent", "setting-sources")


def collect(program: ClaudeProgram, set_up: SetUp, cwd: Path) -> list[Item]:
    """Return the items, each with the signs by which the workstation's Claude Code shows that it has loaded it."""
    answers = set_up.answers
    settings = set_up.answers.effective
    found = [*_rules(set_up), *_hooks(set_up, cwd), *preferences.collect(set_up), *_servers(program, settings, cwd)]
    found += [*_instructions(program, answers, cwd), *_knowledge(program, set_up, cwd)]
    found += _output_style(program, answers, cwd)
    installed = installed_plugins(program)
    for name in (name for name, enabled in settings.get("enabledPlugins", {}).items() if enabled):
        for folder in installed.get(name, [])[:1]:
            found += _plugin(name.partition("@")[0], folder, cwd)
    for flag, values in set_up.flags:
        found += _flag(flag, values, cwd)
    readback_signs.attach(found, readback.skills_and_subagents(answers))
    _attach_plugin_hooks(found, answers)
    return found + list(_unloaded(set_up))


def installed_plugins(program: ClaudeProgram) -> dict[str, list[Path]]:
    """Return the folders of each installed plugin, by NAME@MARKETPLACE."""
    installed = read_json(program.home / "plugins/installed_plugins.json").get("plugins", {})
    listed = {name: copies if isinstance(copies, list) else [copies] for name, copies in installed.items()}
    return {name: [Path(copy["installPath"]) for copy in listed[name] if "installPath" in copy] for name in listed}


def _rules(set_up: SetUp) -> Iterator[Item]:
    """Yield the items that verify the rules and the sandbox, and name a rule that must stay.

    The rules and the sandbox themselves travel in the profile.
    """
    limits = []
    for effect, rule, layer in set_up.rules():
        if secret := items.secret_rule(effect, rule, layer.source, layer.shared):
            yield from secret
        elif effect != "allow":
            limits.append(rule)
            # The overlay gives a second one, for the place that a skill's script has there.
            if rule.startswith("Bash(") and "/.claude/" in rule:
                table = {"permissions": {effect: [rule]}}
                yield Item("rule", items.fingerprint(rule), layer.source, True, settings=table)
    if limits:
        yield Item("rules", "permissions", "the settings", True, text=repr(limits), check=Check([readback.RULES]))
    sandbox = set_up.answers.effective.get("sandbox", {})
    if sandbox.get("enabled"):
        yield Item("setting", "sandbox", "the settings", True, text=repr(sandbox), check=Check([readback.SANDBOX]))


def _hooks(set_up: SetUp, cwd: Path) -> Iterator[Item]:
    for layer in set_up.layers.values():
        for event, _, group, handler in user_hooks.handlers(layer.settings):
            yield replace(user_hooks.hook(event, group, handler, layer.source, cwd), shared=layer.shared)


def _unloaded(set_up: SetUp) -> Iterator[Item]:
    """Name the settings that Claude Code skips, and those that the session has but that can no longer be read."""
    for file in dict.fromkeys(
        error["file"] for error in set_up.answers.errors if os.path.exists(error.get("file", ""))
    ):
        stays = "Claude Code finds a mistake in it, and what it skips here is not in force there"
        yield Item("settings", dirs.short(file), dirs.short(file), stays=stays)
    if set_up.unknown:
        yield Item("flag", "settings", COMMAND_LINE, True, set_up.unknown)


def _servers(program: ClaudeProgram, settings: dict[str, Any], cwd: Path) -> Iterator[Item]:
    """Yield the MCP servers, and the user's answers about a project's own."""
    state = read_json(program.state_file)
    projects = effective_settings.project_state(state, cwd)
    for each in (state, *projects):
        yield from mcp_servers.as_items(each.get("mcpServers", {}), program.state_file, _adding)
    given = ({key: each[key] for key in _ANSWERS if each.get(key)} for each in (*projects, settings))
    if answers := reduce(merged, given):
        yield Item("answer", "mcp-servers", dirs.short(program.state_file), settings=answers)


def _adding(server: mcp_servers.Server) -> list[str]:
    # The scope is the user's, since each handoff works in a new folder.
    return ["claude", "mcp", "add", "--scope", "user", *mcp_servers.with_transport(server)]


def _instructions(program: ClaudeProgram, answers: Answers, cwd: Path) -> Iterator[Item]:
    """Yield the files that a session is given as it starts, with those that they import."""
    top = checkout_of(cwd)
    listed = answers.context.get("memoryFiles", [])
    memory = [Path(file["path"]) for file in listed if file["type"] in _INSTRUCTION_TYPES]
    for number, path in enumerate(path for path in memory if not path.is_relative_to(top)):
        if not path.is_relative_to(program.home / "rules"):
            name = f"{KNOWN}/.claude/rules/{number:02}-{path.stem}.md"
            (item,) = items.instructions([path], name)
            yield replace(item, check=Check([f"instructions {OVERLAY}/{name}"]))
    names = (*_NAMES, "AGENTS.md", ".claude/rules/*")
    own = list(items.in_checkout(cwd, instructions=names))
    for path in (path for path in memory if path.is_relative_to(top)):
        owner = next((item for item in own if str(path) in item.files), None)
        if owner is None:
            owner = Item("instructions", str(path.relative_to(top)), dirs.short(path), files={str(path): path})
            own.append(owner)
        owner.check.signs.append(f"instructions {path}")
    yield from own


def _knowledge(program: ClaudeProgram, set_up: SetUp, cwd: Path) -> Iterator[Item]:
    """Yield the user's skills, subagents, commands and rules, and those of the checkout.

    A linked worktree that has none of its own may be given those of its main checkout.
    """
    loaded = [path for _, _, path in readback.skills_and_subagents(set_up.answers)]
    main = main_checkout_of(cwd) / ".claude"
    for kind, folder in _KINDS.items():
        is_borrowed = main.parent != checkout_of(cwd) and any(path.is_relative_to(main / folder) for path in loaded)
        folders = [program.home / folder, *([main / folder] if is_borrowed else [])]
        yield from items.entries(kind, folders, f"{KNOWN}/.claude/{folder}")
    patterns: dict[str, tuple[str, ...]] = {
        kind: (f".claude/{folder}/*",) for kind, folder in _KINDS.items() if kind != "instructions"
    }
    yield from items.in_checkout(cwd, **patterns)


def _output_style(program: ClaudeProgram, answers: Answers, cwd: Path) -> Iterator[Item]:
    """Yield the chosen output style, with its file if it is the user's own."""
    style = str(answers.session["output_style"])
    if style == "default" or style not in answers.session["available_output_styles"]:
        return
    item = Item("setting", "outputStyle", "the settings")
    folders = [
        *(folder / ".claude" for folder in reversed(items.within(cwd))),
        main_checkout_of(cwd) / ".claude",
        program.home,
    ]
    for path in (path for folder in folders for path in sorted(folder.glob("output-styles/*.md"))):
        named = re.search(r"""(?m)^name: *["']?(.*?)["']? *$""", items.text_of(path))
        if style == (named[1] if named else path.stem):
            style = f"{_STYLE_PLUGIN}:{style}"
            item.files = {f"{_STYLE_PLUGIN}/output-styles/{path.name}": path}
            item.arguments = ["--plugin-dir", f"{OVERLAY}/{_STYLE_PLUGIN}"]
            break
    yield replace(item, settings={"outputStyle": style}, check=Check([f"output style {style}"]))


def _attach_plugin_hooks(found: list[Item], answers: Answers) -> None:
    """Have each plugin show the hooks that can block. One that was not found gets an item, and so a refusal."""
    for name, sign, hook in readback.plugin_hooks(answers):
        if user_hooks.can_block(hook["event"]):
            owner = next((item for item in found if item.kind == "plugin" and name in _plugin_names(item)), None)
            if owner is None:
                owner = Item("plugin", name, "the plugins")
                found.append(owner)
            owner.limit = True
            owner.check.signs.append(sign)


def _plugin_names(item: Item) -> list[str]:
    """List the names that a plugin may have. One that is given by its folder has the name in its manifest."""
    manifest = read_json(Path(os.path.expanduser(item.source), ".claude-plugin/plugin.json"))
    return [item.label, manifest.get("name", "")]


def _plugin(name: str, folder: Path, cwd: Path) -> Iterator[Item]:
    """Yield a plugin with its guards, and an item that names its MCP servers, which stay."""
    top = f"plugins/{name}"
    manifest = read_json(folder / ".claude-plugin/plugin.json")
    item = items.from_path("plugin", folder, top)
    item.label = name
    item.arguments = ["--plugin-dir", f"{OVERLAY}/{top}"]
    unused = re.compile(r"(?i)(\.mcp\.json|(readme|changelog)\.md|(tests?|docs|examples|\.github)/.*)")
    item.files = {file: path for file, path in item.files.items() if not unused.fullmatch(file[len(top) + 1 :])}
    servers = manifest.pop("mcpServers", None)
    if servers or (folder / ".mcp.json").exists():
        yield Item(MCP_SERVER, name, dirs.short(folder), stays="it is a plugin's, and its definition may hold a key")
    if servers:
        item.files[f"{top}/.claude-plugin/plugin.json"] = json.dumps(manifest).encode()
    own = manifest.get("hooks", {})
    if isinstance(own, str):
        own = read_json(folder / own)
    elif isinstance(own, dict):
        own = {"hooks": own.get("hooks", own)}
    else:
        own = {}
    for event, _, group, handler in (
        *user_hooks.handlers(read_json(folder / "hooks/hooks.json")),
        *user_hooks.handlers(own),
    ):
        command = re.sub(r"\$\{?CLAUDE_PLUGIN_ROOT\}?", lambda _: str(folder), handler.get("command", ""))
        hook = user_hooks.hook(event, group, handler | {"command": command}, "", folder)
        item.limit |= hook.limit
        variables = {"CLAUDE_PROJECT_DIR": str(cwd), "CLAUDE_PLUGIN_ROOT": str(folder)}
        if hook.limit:
            for guard in guard_hooks.guard(event, str(group.get("matcher", "")), handler, cwd, variables):
                item.check.guards.append(replace(guard, command=_with_data_folder(guard.command, name)))
        # A plugin works without its sounds.
        needs = [] if hook.only_notifies else hook.needs
        item.needs += [need for need in needs if not Path(os.path.expanduser(need)).is_relative_to(folder)]
    yield item


def _with_data_folder(command: str, plugin: str) -> str:
    """Return a plugin's command for its trial. It gets that machine's data of the plugin, or else an empty folder."""
    kept = f'"${{CLAUDE_CONFIG_DIR:-$HOME/.claude}}"/plugins/data/{shlex.quote(plugin)}-*'
    find = f'for data in {kept}; do :; done; test -d "$data" || {{ data=$(mktemp -d); trap \'rm -rf "$data"\' EXIT; }}'
    return f'{find}; export CLAUDE_PLUGIN_DATA="$data"\n({command}\n)'


def _flag(flag: str, values: list[str], cwd: Path) -> Iterator[Item]:
    """Yield the items for one flag of the session's command line."""
    name = flag.removeprefix("--").removesuffix("-file")
    item = Item("flag", name, COMMAND_LINE, limit=True, arguments=[flag, *values])
    if name.endswith("system-prompt"):
        item.limit = False
        item.arguments = [f"--{name}-file", f"{OVERLAY}/{name}.md"]
        item.files = {f"{name}.md": cwd / values[0] if flag.endswith("-file") else os.fsencode(values[0])}
    elif name == "agents":
        item.limit = False
        item.arguments = []
        for agent, fields in json.loads(values[0]).items():
            head = json.dumps({"name": agent} | {key: value for key, value in fields.items() if key != "prompt"})
            text = f"---\n{head}\n---\n{fields.get('prompt', '')}\n"
            item.files[f"{KNOWN}/.claude/agents/{items.fingerprint(agent)}.md"] = text.encode()
    elif name == "plugin-dir":
        yield from _plugin((cwd / values[0]).resolve().name, cwd / values[0], cwd)
        return
    elif name in ("plugin-url", "mcp-config"):
        item.limit = name == "plugin-url"
        item.stays = "it may hold a sign-in"
    elif name not in _LIMITING:
        return
    yield item
