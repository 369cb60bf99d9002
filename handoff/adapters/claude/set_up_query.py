"""Asking Claude Code what it loads in a folder, through the control requests of its print mode.

The process that answers runs no hook, starts no MCP server, asks no model and leaves no transcript.
"""

from __future__ import annotations

import json
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from handoff.adapters.claude.program import ClaudeProgram
from handoff.adapters.support import releases
from handoff.adapters.support.query_process import converse
from handoff.core.errors import Failure

FLAG_SETTINGS = "flagSettings"
_PRINT_MODE = ("-p", "--input-format", "stream-json", "--output-format", "stream-json", "--verbose")
_NO_TRACES = ("--no-session-persistence", "--strict-mcp-config")
# The helpers are the user's commands too.
_NO_COMMANDS = {"disableAllHooks": True, "apiKeyHelper": "", "otelHeadersHelper": ""}
_REQUESTS: dict[str, dict[str, str]] = {
    "get_settings": {},
    "list_permission_rules": {},
    "get_hooks_listing": {},
    # In full, it would send each file to the provider to have its tokens counted.
    "get_context_usage": {"detail": "summary"},
    "initialize": {},
}


@dataclass(frozen=True)
class Answers:
    """What Claude Code said, in its own words."""

    # The settings of each source that loaded, the weakest first.
    sources: dict[str, dict[str, Any]]
    # What those come to together.
    effective: dict[str, Any]
    # Each has the `file` that did not load, and a `message`.
    errors: list[dict[str, Any]]
    # The permission rules in effect. Each has a `behavior`, the `rule` and its `source`.
    rules: list[dict[str, Any]]
    # Each has an `event`, a `source` and its `commandText`. All are marked as disabled, since we disabled them.
    hooks: list[dict[str, Any]]
    # Whether hooks that are not managed would be skipped.
    hooks_off: bool
    # The `memoryFiles`, `skills` and `agents`, with their paths.
    context: dict[str, Any]
    # The `output_style`, `current_permission_mode` and `sandbox_enabled` of a new session.
    session: dict[str, Any]
    # The added folders that are in effect.
    folders: Sequence[str] = ()

    @property
    def variables(self) -> dict[str, str]:
        """Return the variables that the settings give to the session's tools and hooks."""
        return {name: str(value) for name, value in self.effective.get("env", {}).items()}


def ask(
    program: ClaudeProgram,
    cwd: Path,
    words: Sequence[str] = (),
    settings: Mapping[str, Any] | None = None,
    variables: Mapping[str, str] | None = None,
) -> Answers:
    """Return what a session would load that began in `cwd` with these flags, and these `settings` as --settings."""
    given = dict(settings or {})
    replies = {}
    with tempfile.NamedTemporaryFile("w", suffix=".json") as file:
        json.dump(given | _NO_COMMANDS, file)
        file.flush()
        command = [*words, *_PRINT_MODE, *_NO_TRACES, "--settings", file.name]
        with converse(program, command, cwd, variables or {}) as claude:
            for subtype, fields in _REQUESTS.items():
                request = {"subtype": subtype, **fields}
                claude.send({"type": "control_request", "request_id": subtype, "request": request})
                reply = claude.receive(lambda message: message.get("type") == "control_response")["response"]
                if reply["subtype"] != "success":
                    raise _cannot_be_asked(program, subtype)
                replies[subtype] = reply["response"]
    return _answers(replies, given)


def _answers(replies: dict[str, Any], given: dict[str, Any]) -> Answers:
    """Put the replies together, without the settings that were added only for the asking."""
    said = replies["get_settings"]
    policy = replies["get_hooks_listing"]["policy"]
    sources = {each["source"]: each["settings"] for each in said["sources"]}
    if FLAG_SETTINGS in sources:
        loaded = sources[FLAG_SETTINGS]
        sources[FLAG_SETTINGS] = {
            key: given[key] if key in _NO_COMMANDS else loaded[key] for key in given if key in loaded
        }
    effective = {key: value for key, value in said["effective"].items() if key not in _NO_COMMANDS}
    effective |= {key: source[key] for source in sources.values() for key in _NO_COMMANDS if key in source}
    return Answers(
        sources,
        effective,
        said.get("errors", []),
        [rule for rule in replies["list_permission_rules"]["state"]["rules"] if not rule.get("notInEffect")],
        replies["get_hooks_listing"]["hooks"],
        bool(effective.get("disableAllHooks"))
        or any(map(policy.get, ("disabledByPolicy", "managedOnly", "pluginOnly"))),
        replies["get_context_usage"],
        replies["initialize"],
        [each["path"] for each in replies["list_permission_rules"]["state"].get("workspaceDirectories", [])],
    )


def _cannot_be_asked(program: ClaudeProgram, subtype: str) -> Failure:
    message = f"Claude Code {program.version()} cannot say which limits it has loaded: it does not answer `{subtype}`."
    hint = f"Install {releases.tested(program.name)[0]} or later on both machines."
    return Failure("version_refused", message, hint)
