"""Adding our hooks to a JSON settings file as text, so that its comments and layout stay, and taking them out again.

Claude Code and Codex share the shape {"hooks": {EVENT: [{"hooks": [HANDLER]}]}}.
"""

from __future__ import annotations

import json
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from handoff.adapters.support import bridges, hook_command, sharing

_TOKEN = re.compile(r'\s+|\ufeff|//[^\n]*|/\*.*?\*/|("(?:[^"\\]|\\.)*"|[][{}:,]|[^][{}:,\s/"]+)|(.)', re.S)


@dataclass
class _Node:
    """A JSON value and where it stands. `start` includes the key of a member."""

    start: int
    end: int = 0
    inside: int = 0
    key: str | None = None
    value: Any = None
    children: list[_Node] = field(default_factory=list)
    comma: int | None = None

    def child(self, key: str) -> _Node | None:
        """Return the member with this key. Of several, the last counts."""
        return next((child for child in reversed(self.children) if child.key == key), None)


def _parse(text: str) -> _Node:
    """Parse a JSON object that may have comments and trailing commas, and keep where each value stands."""
    tokens = [(m[1] or m[2], m.start(), m.end()) for m in _TOKEN.finditer(text) if m[1] or m[2]][::-1]

    def value() -> _Node:
        token, start, end = tokens.pop()
        node = _Node(start, end, end)
        if token not in ("{", "["):
            node.value = json.loads(token)
            return node
        closing = "}" if token == "{" else "]"
        while tokens[-1][0] != closing:
            if node.children and node.children[-1].comma is None:
                raise ValueError
            name = value() if token == "{" else None
            if name and tokens.pop()[0] != ":":
                raise ValueError
            child = value()
            if name:
                child.start = name.start
                child.key = name.value
            if tokens[-1][0] == ",":
                child.comma = tokens.pop()[1]
            node.children.append(child)
        node.end = tokens.pop()[2]
        values = [child.value for child in node.children]
        node.value = values if token == "[" else dict(zip((child.key for child in node.children), values, strict=True))
        return node

    try:
        root = value()
        if tokens or not isinstance(root.value, dict):
            raise ValueError
        return root
    except (IndexError, ValueError, TypeError):
        line = text.count("\n", 0, tokens[-1][1] if tokens else len(text)) + 1
        raise ValueError(f"it is not valid JSON near line {line}") from None


def _append(text: str, parent: _Node, member: str, depth: int) -> str:
    """Return the text with a member added after the last.

    Codex trusts a hook by its position, so no other may move.
    """
    newline = "\r\n" if "\r\n" in text else "\n"
    at = parent.children[-1].end if parent.children else parent.inside
    return f"{text[:at]}{',' if parent.children else ''}{newline}{'  ' * depth}{member}{text[at:]}"


def _remove(text: str, parent: _Node, node: _Node) -> str:
    """Return the text without this member and its comma."""
    position = parent.children.index(node)
    start = len(text[: node.start].rstrip())
    if "//" in text[text.rfind("\n", 0, start) + 1 : start] and position:
        start = node.start
    comma = parent.children[position - 1].comma if position else node.comma
    if comma is None:
        return text[:start] + text[node.end :]
    if position:
        return text[:comma] + text[comma + 1 : start] + text[node.end :]
    return text[:start] + text[node.end : comma] + text[comma + 1 :]


def _command(group: Any) -> str:
    """Return the command of a group that has only one hook, as each of ours does."""
    handlers = group.get("hooks") if isinstance(group, dict) else None
    commands = [str(handler.get("command")) for handler in handlers or [] if isinstance(handler, dict)]
    return commands[0] if len(commands) == 1 else ""


def _is_ours(group: Any, agent: str) -> bool:
    return hook_command.is_ours(_command(group), agent)


def _root(path: Path, text: str) -> _Node:
    """Parse a settings file, and fail unless its hooks have the expected shape."""
    try:
        root = _parse(text)
        events = root.value.get("hooks", {})
        if not isinstance(events, dict) or not all(isinstance(groups, list) for groups in events.values()):
            raise ValueError('its "hooks" is not a table of lists')
        return root
    except ValueError as error:
        raise bridges.unreadable(path, error) from None


def _text(path: Path) -> str:
    text = bridges.read_settings(path)
    return text if text.strip() else "{\n}\n"


def read(path: Path) -> dict[str, Any]:
    """Return the settings in a file that may have comments. A missing file has none."""
    return parse(path, _text(path))


def parse(path: Path, text: str) -> dict[str, Any]:
    """Return the settings in this text. An error names the path."""
    return dict(_root(path, text).value)


def positions(path: Path, agent: str) -> dict[str, int]:
    """Return where our group stands in each event's list. Of several, the last counts."""
    return {event: at for event, at, _ in our_groups(read(path), agent)}


def our_groups(settings: dict[str, Any], agent: str) -> list[tuple[str, int, dict[str, Any]]]:
    """Return the event, position and handler of each of our hooks, including those of earlier builds."""
    return [
        (event, at, group["hooks"][0])
        for event, groups in settings.get("hooks", {}).items()
        for at, group in enumerate(groups)
        if _is_ours(group, agent)
    ]


def with_hooks(path: Path, agent: str, handlers: dict[str, dict[str, Any]], keep_earlier: bool = False) -> str:
    """Return the file's text with our handler for each event.

    A hook of an earlier build is replaced. With `keep_earlier` it stays, and the new one follows it.
    """
    text = _text(path)
    root = _root(path, text)
    if root.child("hooks") is None:
        text = _append(text, root, '"hooks": {\n  }', 1)
    for event, handler in handlers.items():
        while (edited := _next_edit(path, text, agent, event, {"hooks": [handler]}, keep_earlier)) != text:
            text = edited
    return text


def _next_edit(path: Path, text: str, agent: str, event: str, group: dict[str, Any], keep_earlier: bool) -> str:
    """Return the text one step closer to having this group as our only one for the event."""
    hooks = _root(path, text).child("hooks")
    assert hooks
    groups = hooks.child(event)
    if groups is None:
        return _append(text, hooks, f'"{event}": [{json.dumps(group)}]', 2)
    ours = [node for node in groups.children if _is_ours(node.value, agent)]
    if keep_earlier:
        ours = [node for node in ours if not hook_command.is_for_one_machine(_command(node.value), agent)]
    if not ours:
        return _append(text, groups, json.dumps(group), 3)
    if ours[0].value != group:
        return text[: ours[0].start] + json.dumps(group) + text[ours[0].end :]
    return _remove(text, groups, ours[-1]) if len(ours) > 1 and not keep_earlier else text


def as_addition(handlers: dict[str, dict[str, Any]]) -> str:
    """Return our hooks as JSON that the user can merge into a read-only file."""
    lines = [f'  "{event}": [{json.dumps({"hooks": [handler]})}]' for event, handler in handlers.items()]
    return '{"hooks": {\n' + ",\n".join(lines) + "\n}}"


def add(path: Path, agent: str, handlers: dict[str, dict[str, Any]], keep_earlier: bool = False) -> bool:
    """Put our handler for each event into the file. Return whether it changed."""
    text = with_hooks(path, agent, handlers, keep_earlier)
    if not bridges.is_read_only(path):
        sharing.note_install(path)
    return bridges.rewrite(path, text, as_addition(handlers))


def remove(path: Path, agent: str) -> None:
    """Take our hooks out of the file, with any table or file that is empty without them."""
    if not positions(path, agent):
        return
    text = bridges.read_settings(path)
    while True:
        root = _root(path, text)
        hooks = root.child("hooks")
        found = [(groups, node) for groups in (hooks.children if hooks else []) for node in groups.children]
        found = [(groups, node) for groups, node in found if _is_ours(node.value, agent)]
        if not hooks or not found:
            break
        groups, node = found[-1]
        if len(groups.children) > 1:
            text = _remove(text, groups, node)
        else:
            text = _remove(text, hooks, groups) if len(hooks.children) > 1 else _remove(text, root, hooks)
    bridges.rewrite(path, "" if text == "{\n}\n" else text)
