"""Reading Codex's config.toml, and marking our hooks, and no others, as trusted in it."""

from __future__ import annotations

import hashlib
import json
import re
import tomllib
from pathlib import Path
from typing import Any

import tomlkit

from handoff.adapters.support import bridges

# Above the entries that release 0.1.0 wrote.
_OUR_COMMENT = "# Added by `handoff install`.*"


def read(path: Path) -> dict[str, Any]:
    """Return the settings in the file. A missing file has none."""
    return _parse(path, bridges.read_settings(path))


def _parse(path: Path, text: str) -> dict[str, Any]:
    try:
        return tomllib.loads(text.removeprefix("\ufeff"))
    except tomllib.TOMLDecodeError as error:
        raise bridges.unreadable(path, error) from None


def event_name(event: str) -> str:
    """Return an event's name as the keys of trust spell it: `pre_tool_use` for `PreToolUse`."""
    return re.sub(r"(?<!^)(?=[A-Z])", "_", event).lower()


def trust_entry(
    hooks_file: Path, event: str, position: int, handler: dict[str, Any], matcher: dict[str, str] | None = None
) -> tuple[str, str]:
    """Return the key and the hash by which Codex remembers that the user reviewed a hook."""
    name = event_name(event)
    identity = {"event_name": name, "hooks": [handler | {"async": False}], **(matcher or {})}
    text = json.dumps(identity, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
    return f"{hooks_file}:{name}:{position}:0", f"sha256:{hashlib.sha256(text.encode()).hexdigest()}"


def trusts(path: Path, entries: dict[str, str]) -> bool:
    """Return whether each of these hooks is enabled, and trusted with this hash."""
    state = read(path).get("hooks", {}).get("state", {})
    return all(
        state.get(key, {}).get("trusted_hash") == hash and state[key].get("enabled", True)
        for key, hash in entries.items()
    )


def _state(path: Path) -> dict[str, Any]:
    return dict(read(path).get("hooks", {}).get("state", {}))


def _write_state(path: Path, wanted: dict[str, Any]) -> None:
    """Make this the table `hooks.state`. All else stays: settings, comments, and the way that the file ends."""

    old = _state(path)
    text = bridges.read_settings(path)
    byte_order_mark = "\ufeff" if text.startswith("\ufeff") else ""
    body = text.removeprefix(byte_order_mark)
    newline = "\r\n" if "\r\n" in body else "\n"
    document: Any = tomlkit.parse(body)
    for key in old:
        # A table owns the comments that follow it, so it is emptied, and only its heading taken out.
        for field in old[key].keys() - wanted.get(key, {}).keys():
            del document["hooks"]["state"][key][field]
        for field, value in wanted.get(key, {}).items():
            if old[key].get(field) != value:
                document["hooks"]["state"][key][field] = value
    edited = tomlkit.dumps(document)
    for key in old.keys() - wanted.keys():
        heading = re.escape(f"[hooks.state.{tomlkit.key(key).as_string()}]")
        edited = re.sub(rf"(?m)(^\r?\n)?^({_OUR_COMMENT}\r?\n)?{heading}\r?(\n|\Z)", "", edited)
    document = tomlkit.parse(edited)
    for key in document.get("hooks", {}).get("state", {}).keys() - wanted.keys():
        del document["hooks"]["state"][key]
    edited = tomlkit.dumps(document).rstrip()
    if added := {key: entry for key, entry in wanted.items() if key not in old}:
        hooks = document.get("hooks")
        if hooks is not None and any(isinstance(t, tomlkit.items.InlineTable) for t in (hooks, hooks.get("state"))):
            hooks.setdefault("state", {}).update(added)
            edited = tomlkit.dumps(document).rstrip()
        else:
            # At the end: tomlkit would put them beside a dotted key, where they swallow the settings below it.
            tables = tomlkit.dumps({"hooks": {"state": added}}).rstrip().replace("\n", newline)
            edited = f"{edited}{newline}{newline}{tables}" if edited else tables
    if edited:
        ending = body[len(body.rstrip()) :] if body.strip() else "\n"
        edited = byte_order_mark + edited + ending
    if _apart(_parse(path, edited)) != (_apart(_parse(path, text))[0], wanted):
        raise bridges.unreadable(path, ValueError("its [hooks] are written in a way that cannot be edited safely"))
    bridges.rewrite(path, edited)


def _apart(settings: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the settings without the table `hooks.state`, and that table."""
    hooks = dict(settings.get("hooks", {}))
    state = hooks.pop("state", {})
    return settings | {"hooks": hooks}, state


def drop_trust(path: Path, keys: list[str]) -> None:
    """Remove the trust of these hooks.

    Hooks that the user added after ours move up a place, and their trust must move with them.
    """
    state = _state(path)
    for key in keys:
        state.pop(key, None)
        event, position, _ = key.rsplit(":", 2)
        others = [other.rsplit(":", 2) for other in state if re.fullmatch(rf"{re.escape(event)}:\d+:\d+", other)]
        for _, at, handler in sorted(others, key=lambda parts: int(parts[1])):
            if int(at) > int(position):
                state[f"{event}:{int(at) - 1}:{handler}"] = state.pop(f"{event}:{at}:{handler}")
    _write_state(path, state)


def has_entries(path: Path, entries: dict[str, dict[str, Any]]) -> bool:
    """Return whether `hooks.state` says this of each hook. A hook is enabled unless its entry says otherwise."""
    state = _state(path)
    default = {"enabled": True}
    return all((default | entry).items() <= (default | state.get(key, {})).items() for key, entry in entries.items())


def set_entries(path: Path, entries: dict[str, dict[str, Any]]) -> None:
    """Put these entries into `hooks.state`."""
    if not has_entries(path, entries):
        _write_state(path, _state(path) | entries)
