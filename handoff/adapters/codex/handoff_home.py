"""A CODEX_HOME for one handoff, since rules and instructions can be given to Codex in no other way.

It links to the workstation's own for the sign-in, the sessions and all else. Codex writes `auth.json` through the link,
but only with its "file" store. With "auto" it would put a renewed token into the keyring under this home's name and
delete the link, and the workstation would be left with a spent token.
"""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any

import tomlkit

from handoff.adapters.codex import config, rules
from handoff.adapters.codex.program import CodexProgram
from handoff.adapters.support import guard_hooks, hook_settings, items, overlay, user_hooks
from handoff.core.errors import Failure
from handoff.core.overlay import merged
from handoff.system import dirs, files

HOME = "home"
_STORE = "cli_auth_credentials_store"
INSTRUCTIONS = ("AGENTS.override.md", "AGENTS.md")
# The settings that limit a thread.
LIMITS = ("web_search", "tools", "shell_environment_policy", "allow_login_shell", "features")


def make(program: CodexProgram, folder: Path) -> dict[str, str]:
    """Build the handoff's home in the overlay, and return the variables that select it.

    None is needed if nothing came, and the workstation allows nothing extra.
    """
    real = program.home
    home = folder / HOME
    brought = overlay.settings(folder)
    own = {path: rules.statements(items.text_of(path)) for path in real.glob("rules/*.rules")}
    widens = any(d == "allow" for path, found in own.items() for d, _ in found if path.name != "handoff.rules")
    settings = config.read(program.config_file)
    if not (home.exists() or brought or widens or _approving(program, settings)):
        return {}
    store = settings.get(_STORE, "file")
    # With "keyring", Codex does not read a file that an earlier sign-in has left.
    if store == "keyring" or (store != "file" and not (real / "auth.json").exists()):
        message = "Codex on the workstation keeps its sign-in in a keyring, out of reach of this session's own rules."
        hint = 'Set cli_auth_credentials_store = "file" in its config.toml, and sign in there again.'
        raise Failure("sign_in_not_shareable", message, hint)
    for path, found in own.items():
        kept = [text for decision, text in found if decision != "allow" or path.name == "handoff.rules"]
        files.write(home / f"rules/workstation-{path.name}", "".join(f"{text}\n" for text in kept))
    # What Codex would make in the wrong home.
    for name in ("sessions", "archived_sessions", "thread-writer-locks"):
        dirs.private(real / name)
    _write_settings(program, home, settings, brought)
    overlay.mirror(real, home, *INSTRUCTIONS if (home / "AGENTS.md").exists() else ())
    for name in ("skills", "agents", "prompts"):
        if not (home / name).is_symlink():
            overlay.mirror(real / name, home / name)
    return {"CODEX_HOME": str(home), "CODEX_SQLITE_HOME": program.database_folder}


def _approving(program: CodexProgram, settings: dict[str, Any]) -> list[str]:
    """List the keys of the workstation's own hooks that could answer a permission prompt."""
    tables = {program.hooks_file: hook_settings.read(program.hooks_file), program.config_file: settings}
    return [
        f"{path}:{config.event_name(event)}:{position}"
        for path, table in tables.items()
        for event, position, _, _ in user_hooks.handlers(table)
        if event == "PermissionRequest"
    ]


def _write_settings(program: CodexProgram, home: Path, settings: dict[str, Any], brought: dict[str, Any]) -> None:
    """Write the home's config.toml and hooks.json: the workstation's, with what was `brought` laid over them."""

    added = brought.pop("hooks", {})
    # Codex knows a trusted hook by the path of its file.
    trusted = settings.get("hooks", {}).get("state", {})
    trusted |= {key: {"enabled": False} for key in _approving(program, settings)}
    state = {key.replace(f"{program.home}/", f"{home.resolve()}/", 1): entry for key, entry in trusted.items()}
    state |= added.pop("state", {})
    hooks = hook_settings.read(program.hooks_file).get("hooks", {})
    watched = guard_hooks.keys_in(added)
    for event, position, _, own in user_hooks.handlers({"hooks": hooks}):
        # With shared dotfiles this machine has the same guard, which may lack its script here.
        if guard_hooks.is_ahead_of_a_tool(event) and guard_hooks.key_of(own) in watched:
            state[f"{home.resolve()}/hooks.json:{config.event_name(event)}:{position}"] = {"enabled": False}
    for event, group in ((event, group) for event, groups in added.items() for group in groups):
        given = group["hooks"][0]
        groups = hooks.setdefault(event, [])
        handler = {
            "type": "command",
            "command": given.get("command"),
            "timeout": given.get("timeout", guard_hooks.DEFAULT_SECONDS),
        }
        matcher = {"matcher": group["matcher"]} if group.get("matcher") else {}
        key, hash = config.trust_entry(home.resolve() / "hooks.json", event, len(groups), handler, matcher)
        state[key] = {"trusted_hash": hash}
        groups.append(matcher | {"hooks": [handler]})
    files.write(home / "hooks.json", json.dumps({"hooks": hooks}))
    # Two lists of what is let through would add up to a wider one.
    if "include_only" in brought.get("shell_environment_policy", {}):
        settings.get("shell_environment_policy", {}).pop("include_only", None)
    settings = merged(settings, brought) | {"sqlite_home": program.database_folder}
    if settings.get(_STORE) != "ephemeral":
        settings[_STORE] = "file"
    settings["hooks"] = settings.get("hooks", {}) | {"state": state}
    files.write(home / "config.toml", tomlkit.dumps(settings))
