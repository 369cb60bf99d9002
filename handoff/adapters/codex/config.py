"""Codex's config.toml: marking our hooks, and no others, as trusted."""

from __future__ import annotations

import hashlib
import json
import re
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from handoff.adapters.support import bridges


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


@contextmanager
def _editing_trust(path: Path) -> Iterator[Any]:
    """The table `hooks.state`. The file keeps its comments, its line endings and the way that it ends."""
    # Every handoff checks the trust, and hardly any has to change it.
    import tomlkit
    from tomlkit.items import InlineTable

    read(path)
    text = bridges.read_settings(path)
    mark, body = "\ufeff" * text.startswith("\ufeff"), text.removeprefix("\ufeff")
    document: Any = tomlkit.parse(body)
    table = document
    for name in ("hooks", "state"):
        if name not in table:
            table[name] = tomlkit.inline_table() if isinstance(table, InlineTable) else tomlkit.table(True)
        table = table[name]
    yield table
    if not document["hooks"]["state"]:
        del document["hooks"]["state"]
    if not document["hooks"]:
        del document["hooks"]
    edited = tomlkit.dumps(document).rstrip()
    if "\r\n" in body:
        edited = re.sub(r"(?<!\r)\n", "\r\n", edited)
    edited = edited and mark + edited + (body[len(body.rstrip()) :] if body.strip() else "\n")
    _parse(path, edited)
    bridges.rewrite(path, edited)


def drop_trust(path: Path, keys: list[str]) -> None:
    """Hooks that the user added after ours move up a place, and their trust must move with them."""
    with _editing_trust(path) as state:
        for key in keys:
            state.pop(key, None)
            event, position, _ = key.rsplit(":", 2)
            others = [other.rsplit(":", 2) for other in state if re.fullmatch(rf"{re.escape(event)}:\d+:\d+", other)]
            for _, at, handler in sorted(others, key=lambda parts: int(parts[1])):
                if int(at) > int(position):
                    state[f"{event}:{int(at) - 1}:{handler}"] = state.pop(f"{event}:{at}:{handler}").unwrap()


def set_trust(path: Path, entries: dict[str, str]) -> bool:
    if trusts(path, entries):
        return False
    with _editing_trust(path) as state:
        for key, hash in entries.items():
            state[key] = {"trusted_hash": hash}
    return True
