"""Naming the tools that an editor or app gives its agent. They live in that host, so they stay on the laptop."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Iterator

from handoff.adapters.base import hosts
from handoff.adapters.support.json_lines import Row
from handoff.core.overlay import Item

# A row has this if it names a tool of an MCP server.
MARK = '"mcp__'
_TOOL = re.compile(r'(?<!\\)"mcp__([\w-]+?)(?:__[\w-]*)?"')


def servers_in(rows: Iterable[Row], configured: Iterable[str]) -> set[str]:
    """Return the MCP servers whose tools these rows name, less those that the agent's own settings have."""

    def plain(name: str) -> str:
        return re.sub(r"\W", "_", name)

    known = set(map(plain, configured))
    return {name for row in rows for name in _TOOL.findall(json.dumps(row)) if plain(name) not in known}


def items(host: str, names: Iterable[str]) -> Iterator[Item]:
    """Yield an item for each of the host's tools, or servers of tools."""
    for name in sorted(names):
        yield Item("tools", name, hosts.label(host), stays=f"it lives in {hosts.label(host)}")
