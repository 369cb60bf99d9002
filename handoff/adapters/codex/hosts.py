"""The editors and apps that run Codex, each through an app server of its own. Hooks load this, so it imports little."""

from __future__ import annotations

import re

from handoff.adapters.base import hosts

TYPE_CHECKING = False
if TYPE_CHECKING:
    from handoff.system.process_table import Table

# By the name that a client gives the server, which a thread keeps as its originator.
BY_ORIGINATOR = {"codex_vscode": "vscode", "Codex Desktop": hosts.CODEX_DESKTOP}
_IN_THE_APP = re.compile(r"/(Codex|ChatGPT)\.app/|/(chatgpt|codex-desktop)/resources/")
# The daemon, which terminals share, and the commands that only manage it.
_NOT_PRIVATE = re.compile(r"daemon|proxy|generate-.*|--managed-daemon|(--listen=)?unix://")


def host_of(table: Table, pid: int) -> str:
    """Return the host of a process of Codex, or nothing for a terminal."""
    argv = table.argv(pid)
    if "app-server" not in argv or any(map(_NOT_PRIVATE.fullmatch, argv)):
        return ""
    program = hosts.program_of(table, pid)
    if _IN_THE_APP.search(program):
        return hosts.CODEX_DESKTOP
    named = BY_ORIGINATOR.get(table.environment(pid).get("CODEX_INTERNAL_ORIGINATOR_OVERRIDE", ""), hosts.SERVER)
    return hosts.by_place(program) or hosts.acp_client(table, pid) or named


def link(host: str, id: str) -> str:
    """Return the link that opens a thread in this host, or nothing if it has none."""
    if host in hosts.EDITORS:
        return f"{host}://openai.chatgpt/local/{id}"
    return f"codex://threads/{id}" if host == hosts.CODEX_DESKTOP else ""
