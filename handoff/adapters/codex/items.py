"""A Codex thread's set-up. It goes into a home of its own: see home.py."""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from handoff.adapters.codex import config, rules
from handoff.adapters.codex.home import HOME, INSTRUCTIONS
from handoff.adapters.codex.program import CodexProgram
from handoff.adapters.support import hook_settings, items, scripts
from handoff.core.overlay import Item
from handoff.system import dirs

_LIMITS = ("web_search", "tools", "shell_environment_policy", "allow_login_shell")
_PREFERENCES = ("developer_instructions", "project_doc_fallback_filenames", "project_doc_max_bytes", "personality")


def of(program: CodexProgram, cwd: Path) -> Iterator[Item]:
    settings, source = config.read(program.config_file), dirs.short(program.config_file)
    settings.get("shell_environment_policy", {}).pop("set", None)
    for key in (key for key in (*_LIMITS, *_PREFERENCES) if settings.get(key, {}) != {}):
        yield Item("setting", key, source, key in _LIMITS, settings={key: settings[key]})
    if "notice" in settings:
        yield Item("answer", "notices", source, settings={"notice": settings["notice"]})
    yield from items.mcp_servers(settings.get("mcp_servers", {}), program.config_file)
    for path in sorted(set(program.home.glob("rules/*.rules")) - {program.home / "rules/handoff.rules"}):
        yield from _rules(path)
    yield from _hooks(program, settings, cwd)
    yield from items.instructions(items.first_file(program.home, *INSTRUCTIONS), f"{HOME}/AGENTS.md")
    yield from items.entries("skill", [program.home / "skills", program.user_home / ".agents/skills"], f"{HOME}/skills")
    yield from items.entries("subagent", [program.home / "agents"], f"{HOME}/agents")
    yield from items.entries("command", [program.home / "prompts"], f"{HOME}/prompts")
    names = (*INSTRUCTIONS, *filter(None, settings.get("project_doc_fallback_filenames", [])))
    skills = (".agents/skills/*", ".codex/skills/*")
    yield from items.in_checkout(cwd, instructions=names, skill=skills, subagent=(".codex/agents/*",))
    for item in items.in_checkout(cwd, rules=(".codex/rules/*.rules",), hooks=(".codex/hooks.json",)):
        item.limit = True
        yield item


def _rules(path: Path) -> Iterator[Item]:
    kept = []
    for decision, text in rules.statements(items.text_of(path)):
        # A rule is a list of words, and a secret may be spread over two.
        secret = items.secret_rule(decision, re.sub(r"""["'],\s*["']""", " ", text), dirs.short(path))
        yield from secret
        kept += [] if secret else [(decision, text)]
    content = "".join(f"{text}\n" for _, text in kept).encode()
    limit = any(decision != "allow" for decision, _ in kept)
    yield Item("rules", path.stem, dirs.short(path), limit, files={f"{HOME}/rules/{path.name}": content})


def _hooks(program: CodexProgram, settings: dict[str, Any], cwd: Path) -> Iterator[Item]:
    """Those that the user has trusted. A project's stay in its file, and only that answer travels."""
    state = settings.get("hooks", {}).get("state", {})
    own = {program.hooks_file: hook_settings.read(program.hooks_file), program.config_file: settings}
    shared = [folder / ".codex/hooks.json" for folder in items.within(cwd)]
    for path, table in (own | {path: hook_settings.read(path) for path in shared}).items():
        for event, position, group, handler in scripts.handlers(table):
            key = f"{path}:{config.event_name(event)}:{position}"
            if state.get(key, {}).get("trusted_hash") and state[key].get("enabled", True):
                item = scripts.hook(event, group, handler, dirs.short(path), cwd)
            elif key in state and path not in own:
                item = Item("answer", f"{event}-{position}", dirs.short(path))
            else:
                continue
            item.settings = item.settings if path in own else {"hooks": {"state": {key: state[key]}}}
            yield item
