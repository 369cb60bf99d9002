"""Asking Codex what it loads in a folder, through an app server of its own.

That server opens no thread, so it runs no hook, starts no MCP server and asks no model.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from handoff.adapters.codex.daemon import OPENING
from handoff.adapters.codex.program import CodexProgram
from handoff.adapters.support.query_process import Conversation, converse
from handoff.core.errors import Failure
from handoff.core.text import one_line

# The flags that lay a setting over those in the files.
OVERRIDES = ("-c", "--config", "--enable", "--disable")


@dataclass(frozen=True)
class Answers:
    """What Codex said, in its own words."""

    # The layers in force, the weakest first. Each has its `config`, and a `name` with its `type` and file.
    layers: list[dict[str, Any]]
    # What they come to together, with every default filled in.
    effective: dict[str, Any]
    # Each has its `key`, `eventName`, `command`, `matcher`, `sourcePath`, `enabled` and `trustStatus`.
    hooks: list[dict[str, Any]]
    # Each has its `name`, `path`, `scope` and `enabled`.
    skills: list[dict[str, Any]]
    # What an administrator requires of it.
    requirements: dict[str, Any]


def event_of(hook: dict[str, Any]) -> str:
    """Return a listed hook's event as the files spell it: `PreToolUse` for `preToolUse`."""
    name = str(hook["eventName"])
    return name[0].upper() + name[1:]


def is_trusted(hook: dict[str, Any]) -> bool:
    """Return whether a listed hook needs no review."""
    return hook["trustStatus"] in ("trusted", "managed")


def runs(hook: dict[str, Any]) -> bool:
    """Return whether Codex runs a hook that it has listed."""
    return bool(hook["enabled"]) and is_trusted(hook)


def ask(
    program: CodexProgram, cwd: Path, words: Sequence[str] = (), variables: Mapping[str, str] | None = None
) -> Answers:
    """Return what a thread would load that began in `cwd`. `words` may hold `OVERRIDES`."""
    with converse(program, [*words, "app-server"], cwd, variables or {}) as codex:
        for message in OPENING:
            codex.send(message)
        config = _call(codex, "config/read", cwd=str(cwd), includeLayers=True)
        hooks = _call(codex, "hooks/list", cwds=[str(cwd)])["data"][0]["hooks"]
        skills = _call(codex, "skills/list", cwds=[str(cwd)])["data"][0]["skills"]
        requirements = _call(codex, "configRequirements/read")["requirements"] or {}
    layers = [layer for layer in reversed(config["layers"]) if not layer.get("disabledReason")]
    return Answers(layers, config["config"], hooks, skills, {key: each for key, each in requirements.items() if each})


def _call(codex: Conversation, method: str, **parameters: Any) -> Any:
    codex.send({"id": method, "method": method, "params": parameters})
    reply = codex.receive(lambda message: message.get("id") == method and "method" not in message)
    if "error" in reply:
        message = f"Codex could not say what it has loaded: {one_line(str(reply['error'].get('message')), 300)}"
        raise Failure("bad_agent_settings", message, "Correct its settings or update Codex, then try again.")
    return reply["result"]
