"""A Codex thread's set-up. It goes into a home of its own: see home.py."""

from __future__ import annotations

import json
import re
import tomllib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import reduce
from pathlib import Path
from typing import Any

from handoff.adapters.codex import config, rules
from handoff.adapters.codex.home import DEFAULT_TIMEOUT, HOME, INSTRUCTIONS
from handoff.adapters.codex.program import CodexProgram
from handoff.adapters.support import arguments, hook_settings, items, scripts
from handoff.adapters.support.arguments import COMMAND_LINE
from handoff.core.overlay import Item, merged
from handoff.system import dirs

_LIMITS = ("web_search", "tools", "shell_environment_policy", "allow_login_shell", "features")
_TOOLS = ("shell_tool", "unified_exec", "multi_agent", "apps", "web_search_request", "view_image_tool")
_PREFERENCES = (
    "developer_instructions",
    "project_doc_fallback_filenames",
    "project_doc_max_bytes",
    "personality",
    "notice",
)


def of(program: CodexProgram, cwd: Path, words: list[str]) -> Iterator[Item]:
    """`words` are those of the session's command line."""
    settings, given = config.read(program.config_file), _given(program, words)
    for item in _settings(merged(settings, given), program.config_file):
        yield replace(item, source=COMMAND_LINE) if item.label in given else item
    for path in (folder / ".codex/config.toml" for folder in items.within(cwd)):
        yield from (replace(item, shared=str(path)) for item in _settings(config.read(path), path))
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
    for item in items.in_checkout(cwd, rules=(".codex/rules/*.rules",)):
        item.limit = True
        yield item


def _given(program: CodexProgram, words: list[str]) -> dict[str, Any]:
    """What a profile and flags lay over the user's settings."""
    flags = list(arguments.given(words, dict.fromkeys(("-p", "--profile", "-c", "--config", "--disable"), 1)))
    layers = [
        config.read(program.home / f"{v[0]}.config.toml") for flag, v in flags if v and flag in ("-p", "--profile")
    ]
    for flag, (value,) in (each for each in flags if each[1]):
        key, _, text = value.partition("=")
        if flag == "--disable":
            layers.append({"features": {value: False}})
        elif flag in ("-c", "--config"):
            # What is not TOML counts as text.
            for spelling in (text, json.dumps(text)):
                with suppress(tomllib.TOMLDecodeError):
                    layers.append(tomllib.loads(f"{key} = {spelling}"))
                    break
    return dict(reduce(merged, layers, dict[str, Any]()))


def _settings(settings: dict[str, Any], path: Path) -> Iterator[Item]:
    source = dirs.short(path)
    settings = merged(settings, settings.get("profiles", {}).get(settings.get("profile"), {}))
    settings.get("shell_environment_policy", {}).pop("set", None)
    settings["features"] = {
        name: on for name, on in settings.get("features", {}).items() if on is False and name in _TOOLS
    }
    for key in (key for key in (*_LIMITS, *_PREFERENCES) if settings.get(key, {}) != {}):
        yield Item("setting", key, source, key in _LIMITS, settings={key: settings[key]})
    yield from items.mcp_servers(settings.get("mcp_servers", {}), path)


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
    """Those that the user has trusted. For a project's, that answer travels too."""
    state = settings.get("hooks", {}).get("state", {})
    own = {program.hooks_file: hook_settings.read(program.hooks_file), program.config_file: settings}
    shared = [folder / ".codex/hooks.json" for folder in items.within(cwd)]
    for path, table in (own | {path: hook_settings.read(path) for path in shared}).items():
        for event, position, group, handler in scripts.handlers(table):
            key = f"{path}:{config.event_name(event)}:{position}"
            if key in state and path not in own:
                yield Item(
                    "answer", f"{event}-{position}", dirs.short(path), settings={"hooks": {"state": {key: state[key]}}}
                )
            if _is_trusted(state.get(key, {}), event, group, handler):
                yield replace(
                    scripts.hook(event, group, handler, dirs.short(path), cwd), shared="" if path in own else str(path)
                )


def _is_trusted(entry: dict[str, Any], event: str, group: dict[str, Any], handler: dict[str, Any]) -> bool:
    """One that was edited after its review does not run. The hash of further fields is not known, so those count."""
    if not (entry.get("trusted_hash") and entry.get("enabled", True)):
        return False
    plain = handler.keys() <= {"type", "command", "timeout"} and event in ("PreToolUse", "PermissionRequest")
    matcher = {"matcher": group["matcher"]} if "matcher" in group else {}
    hash = config.trust_entry(Path(), event, 0, {"timeout": DEFAULT_TIMEOUT} | handler, matcher)[1]
    return not plain or hash == entry["trusted_hash"]
