"""The editors and apps that run Claude Code. Hooks load this, so it imports little."""

from __future__ import annotations

from itertools import pairwise

from handoff.adapters.base import hosts

TYPE_CHECKING = False
if TYPE_CHECKING:
    from handoff.system.process_table import Table

# By what Claude Code calls its entry point, in its environment and in each row that it writes.
BY_ENTRY_POINT = {
    "claude-vscode": "vscode",
    "claude-desktop": hosts.CLAUDE_DESKTOP,
    "sdk-ts": hosts.SDK,
    "sdk-py": hosts.SDK,
}


def host_of(table: Table, pid: int) -> str:
    """Return the host of a process of Claude Code, or nothing for a terminal. A host sends it JSON through a pipe."""
    argv = table.argv(pid)
    if ("--input-format", "stream-json") not in pairwise(argv) and "--input-format=stream-json" not in argv:
        return ""
    entry_point = table.environment(pid).get("CLAUDE_CODE_ENTRYPOINT", "")
    named = BY_ENTRY_POINT.get(entry_point, hosts.SDK)
    return hosts.by_place(hosts.program_of(table, pid)) or hosts.acp_client(table, pid) or named


def link(host: str, id: str) -> str:
    """Return the link that opens a session in this host, or nothing if it has none."""
    if host in hosts.EDITORS:
        return f"{host}://anthropic.claude-code/open?session={id}"
    return f"claude://resume?session={id}" if host == hosts.CLAUDE_DESKTOP else ""
