"""Collecting a Codex thread's set-up as items. On the workstation they form a home: see handoff_home.py."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from handoff.adapters.base.folders import checkout_of
from handoff.adapters.codex import config, readback, rules, set_up_query
from handoff.adapters.codex.effective_settings import SetUp
from handoff.adapters.codex.handoff_home import HOME, INSTRUCTIONS, LIMITS
from handoff.adapters.codex.program import CodexProgram
from handoff.adapters.support import hook_settings, items, mcp_servers, readback_signs, user_hooks
from handoff.core.overlay import Item
from handoff.core.readback import Check
from handoff.system import dirs

_TOOLS = ("shell_tool", "unified_exec", "multi_agent", "apps", "web_search_request", "view_image_tool")
_PREFERENCES = (
    "developer_instructions",
    "project_doc_fallback_filenames",
    "project_doc_max_bytes",
    "personality",
    "notice",
)


def collect(program: CodexProgram, set_up: SetUp, cwd: Path) -> list[Item]:
    """Return the items, each with the signs by which the workstation's Codex shows that it has loaded it."""
    found = [*_settings(set_up), *_hooks(set_up, cwd), *_knowledge(program, set_up.settings, cwd)]
    for path in sorted(set(program.home.glob("rules/*.rules")) - {program.home / "rules/handoff.rules"}):
        found += _rules(path)
    if required := set_up.answers.requirements:
        check = Check([readback.requirements_sign(required)])
        found.append(Item("setting", "requirements", "the managed settings", True, text=repr(required), check=check))
    skills = [each for each in set_up.answers.skills if each["scope"] != "system" and each["name"] != "handoff"]
    switched_off = {Path(skill["path"]).parent.resolve() for skill in skills if not skill["enabled"]}
    found = [item for item in found if Path(os.path.expanduser(item.source)).resolve() not in switched_off]
    readback_signs.attach(
        found, [("skill", skill["name"], Path(skill["path"])) for skill in skills if skill["enabled"]]
    )
    return found


def _knowledge(program: CodexProgram, settings: dict[str, Any], cwd: Path) -> Iterator[Item]:
    """Yield the instructions, skills, subagents and commands, and the checkout's own rules."""
    yield from items.instructions(items.first_file(program.home, *INSTRUCTIONS), f"{HOME}/AGENTS.md")
    yield from items.entries("skill", [program.home / "skills", program.user_home / ".agents/skills"], f"{HOME}/skills")
    yield from items.entries("subagent", [program.home / "agents"], f"{HOME}/agents")
    yield from items.entries("command", [program.home / "prompts"], f"{HOME}/prompts")
    names = (*INSTRUCTIONS, *filter(None, settings.get("project_doc_fallback_filenames", [])))
    skills = (".agents/skills/*", ".codex/skills/*")
    yield from items.in_checkout(cwd, instructions=names, skill=skills, subagent=(".codex/agents/*",))
    for item in items.in_checkout(cwd, rules=(".codex/rules/*.rules",)):
        item.limit = True
        yield item


def _settings(set_up: SetUp) -> Iterator[Item]:
    """Yield the settings that travel, and name the MCP servers, variables and permissions that cannot."""
    settings = set_up.settings
    settings |= {
        "shell_environment_policy": {
            k: v for k, v in settings.get("shell_environment_policy", {}).items() if k != "set"
        },
        "features": {name: on for name, on in settings.get("features", {}).items() if on is False and name in _TOOLS},
    }
    for key in (key for key in (*LIMITS, *_PREFERENCES) if settings.get(key, {}) != {}):
        layers = [layer for layer in set_up.layers if key in layer.settings]
        table = {key: settings[key]}
        shared = layers[0].shared if len(layers) == 1 else ""
        check = Check(readback_signs.for_settings(table))
        yield Item("setting", key, layers[-1].source, key in LIMITS, settings=table, shared=shared, check=check)
    for layer in set_up.layers:
        for item in mcp_servers.as_items(layer.settings.get("mcp_servers", {}), Path(layer.source), _adding):
            yield replace(item, shared=layer.shared)
        for name in layer.settings.get("shell_environment_policy", {}).get("set", {}):
            yield items.variable(name, layer.source, layer.shared)
    chosen = settings.get("permissions", {}).get(settings.get("default_permissions"), {})
    if re.search(r'"(deny|none)"', json.dumps(chosen)):
        stays = "it denies paths or hosts, and the workstation's sandbox is only given the mode"
        yield Item("setting", "default_permissions", "the settings", True, stays, text=repr(chosen))


def _adding(server: mcp_servers.Server) -> list[str]:
    """Return the command that adds a server. It takes no header, but a variable for a bearer token."""
    variable = server.token_variable
    if not variable and any(value.lower().startswith("bearer") for value in server.headers.values()):
        variable = re.sub(r"\W", "_", server.name).upper() + "_TOKEN"
    token = ["--bearer-token-env-var", variable] if variable and server.url else []
    return ["codex", "mcp", "add", *mcp_servers.with_url(replace(server, headers={})), *token]


def _rules(path: Path) -> Iterator[Item]:
    """Yield a file of command rules, and an item for each rule that is left out because it holds a secret."""
    kept = []
    for decision, text in rules.statements(items.text_of(path)):
        # A rule is a list of words, and a secret may be spread over two.
        secret = items.secret_rule(decision, re.sub(r"""["'],\s*["']""", " ", text), dirs.short(path))
        yield from secret
        if not secret:
            kept.append((decision, text))
    content = "".join(f"{text}\n" for _, text in kept).encode()
    limit = any(decision != "allow" for decision, _ in kept)
    yield Item("rules", path.stem, dirs.short(path), limit, files={f"{HOME}/rules/{path.name}": content})


def _hooks(set_up: SetUp, cwd: Path) -> Iterator[Item]:
    """Yield the hooks that Codex runs. For a project's, the user's review of it travels too."""
    for hook in set_up.answers.hooks:
        if not (set_up_query.runs(hook) or (hook["enabled"] and set_up.trusts_every_hook)):
            continue
        event, position, group, handler = _as_written(hook)
        if "handoff/hook.sh" in str(handler.get("command")):
            continue
        path = Path(hook["sourcePath"])
        item = user_hooks.hook(event, group, handler, dirs.short(path), cwd)
        if hook["source"] == "project" and path.is_relative_to(checkout_of(cwd)):
            # A guard runs from the overlay, under watch, in place of the project's own.
            state = {"enabled": False} if item.check.guards else {"trusted_hash": hook["currentHash"]}
            item.shared = "" if item.check.guards else str(path)
            yield Item(
                "answer", f"{event}-{position}", dirs.short(path), settings={"hooks": {"state": {hook["key"]: state}}}
            )
        yield item
    if set_up.profile:
        state = set_up.settings.get("hooks", {}).get("state", {})
        for event, position, group, handler in user_hooks.handlers(config.read(set_up.profile)):
            review = state.get(f"{set_up.profile}:{config.event_name(event)}:{position}", {})
            if review.get("trusted_hash") and review.get("enabled", True):
                yield user_hooks.hook(event, group, handler, dirs.short(set_up.profile), cwd)


def _as_written(hook: dict[str, Any]) -> tuple[str, str, dict[str, Any], dict[str, Any]]:
    """Return a listed hook's event, position, group and handler, from its file if it is the user's or a project's."""
    path = Path(hook["sourcePath"])
    event = set_up_query.event_of(hook)
    position = ":".join(hook["key"].split(":")[-2:])
    if hook["source"] in ("user", "project"):
        table = config.read(path) if path.suffix == ".toml" else hook_settings.read(path)
        for written in user_hooks.handlers(table):
            if written[:2] == (event, position):
                return written
    command = re.sub(r"\$\{?(CLAUDE_)?PLUGIN_ROOT\}?", lambda _: str(path.parent.parent), hook.get("command") or "")
    group = {"matcher": hook["matcher"]} if hook["matcher"] else {}
    return (
        event,
        position,
        group,
        {"type": "command", "command": command, "timeout": hook["timeoutSec"], "async": hook.get("async", False)},
    )
