"""Codex's config.toml: marking our hooks, and no others, as trusted."""

from __future__ import annotations

import hashlib
import json
import re
import tomllib
from pathlib import Path
from typing import Any

from handoff.adapters import bridges

_HEADING = "# Added by `handoff install`; `handoff uninstall` takes it out."


def read(path: Path) -> dict[str, Any]:
    return _parse(path, bridges.read_settings(path))


def _parse(path: Path, text: str) -> dict[str, Any]:
    try:
        return tomllib.loads(text.removeprefix("\ufeff"))
    except tomllib.TOMLDecodeError as error:
        raise bridges.unreadable(path, error) from None


def trust_entry(hooks_file: Path, event: str, position: int, handler: dict[str, Any]) -> tuple[str, str]:
    """The key and the hash by which Codex remembers that the user reviewed a hook."""
    name = re.sub(r"(?<!^)(?=[A-Z])", "_", event).lower()
    identity = {"event_name": name, "hooks": [handler | {"async": False}]}
    text = json.dumps(identity, sort_keys=True, separators=(",", ":"), ensure_ascii=False)
    return f"{hooks_file}:{name}:{position}:0", f"sha256:{hashlib.sha256(text.encode()).hexdigest()}"


def trusts(path: Path, entries: dict[str, str]) -> bool:
    state = read(path).get("hooks", {}).get("state", {})
    return all(
        state.get(key, {}).get("trusted_hash") == hash and state[key].get("enabled", True)
        for key, hash in entries.items()
    )


def _without(text: str, keys: list[str]) -> str:
    for key in keys:
        header = re.escape(f"[hooks.state.{json.dumps(key, ensure_ascii=False)}]")
        text = re.sub(rf"\r?\n{header}(\r?\n(trusted_hash|enabled) *=[^\r\n]*)*", "", text)
    # The line breaks around the heading came with it, but what the user has added since needs one.
    return re.sub(rf"\r?\n{re.escape(_HEADING)}(\r?\n\Z)?", "", text)


def drop_trust(path: Path, keys: list[str]) -> None:
    """Hooks that the user added after ours move up a place, and their trust must move with them."""
    text = _without(bridges.read_settings(path), keys)
    for event, position, _ in (key.rsplit(":", 2) for key in keys):
        text = _moved_up(text, json.dumps(event, ensure_ascii=False)[:-1], int(position))
    _parse(path, text)
    bridges.rewrite(path, text)


def _moved_up(text: str, event: str, after: int) -> str:
    return re.sub(rf"(?<={re.escape(event)}:)\d+(?=:)", lambda at: str(int(at[0]) - (int(at[0]) > after)), text)


def set_trust(path: Path, entries: dict[str, str]) -> bool:
    if trusts(path, entries):
        return False
    text = _without(bridges.read_settings(path), list(entries))
    tables = [
        f'[hooks.state.{json.dumps(key, ensure_ascii=False)}]\ntrusted_hash = "{hash}"' for key, hash in entries.items()
    ]
    added = "\n".join(["", _HEADING, *tables, ""])
    text += added.replace("\n", "\r\n") if "\r\n" in text else added
    _parse(path, text)
    return bridges.rewrite(path, text)
