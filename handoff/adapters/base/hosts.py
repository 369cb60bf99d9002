"""The editors and desktop apps that run an agent with no terminal, and how to tell which one has started a process.

A host is known by a short name, which `handoff sessions` shows. Hooks load this, so it imports little.
"""

from __future__ import annotations

import os
import re

TYPE_CHECKING = False
if TYPE_CHECKING:
    from handoff.system.process_table import Table

# VS Code and its forks, each with the folder in the user's home that has its extensions. Its name is its links' scheme.
EDITORS = {
    "vscode": ".vscode",
    "vscode-insiders": ".vscode-insiders",
    "vscodium": ".vscode-oss",
    "cursor": ".cursor",
    "windsurf": ".windsurf",
}
CLAUDE_DESKTOP = "claude-desktop"
CODEX_DESKTOP = "codex-desktop"
OPENCODE_DESKTOP = "opencode-desktop"
# Hosts that are known only by how they talk to the agent: the Agent Client Protocol, an SDK, or the agent's server.
ACP = "acp"
SDK = "sdk"
SERVER = "server"
# What the path of each known client of that protocol has in it.
_ACP_CLIENTS = {"zed": r"/zed(-editor)?$|/zed/external_agents/", "jetbrains": r"jetbrains|intellij"}
OVER_ACP = (ACP, *_ACP_CLIENTS)
_ACP_ADAPTER = re.compile(r"/[\w-]+-acp(@[^/]*)?(/|$)")
# A client may start its adapter through a shell and npx, and the adapter its agent through a script.
_NEAR_PARENTS = 6
_LABELS = {
    "vscode": "VS Code",
    "vscode-insiders": "VS Code Insiders",
    "vscodium": "VSCodium",
    "cursor": "Cursor",
    "windsurf": "Windsurf",
    "zed": "Zed",
    "jetbrains": "a JetBrains IDE",
    "conductor": "Conductor",
    CLAUDE_DESKTOP: "the Claude app",
    CODEX_DESKTOP: "the Codex app",
    OPENCODE_DESKTOP: "the OpenCode app",
    ACP: "an ACP client",
    SDK: "an app on the Agent SDK",
    SERVER: "the app that uses its server",
}


def label(host: str) -> str:
    """Return a host's name as it stands in a sentence, after "in"."""
    return _LABELS.get(host, host)


def program_of(table: Table, pid: int) -> str:
    """Return the full path of the program that a process runs, or nothing if it cannot be started again."""
    argv = table.argv(pid) or [""]
    named = argv[1] if os.path.basename(argv[0]) in ("node", "bun") and argv[1:] else argv[0]
    folders = [table.cwd(pid)] if "/" in named else table.environment(pid).get("PATH", "").split(":")
    paths = (os.path.join(folder, named) for folder in folders)
    return next((path for path in paths if os.path.isabs(path) and is_program(path)), "")


def is_program(path: str) -> bool:
    """Return whether this is a file that can be run."""
    return os.path.isfile(path) and os.access(path, os.X_OK)


def by_place(program: str) -> str:
    """Return the host that keeps its copy of an agent at this path, or nothing."""
    for editor, folder in EDITORS.items():
        if re.search(rf"/{re.escape(folder)}(-server)?/extensions/", program):
            return editor
    return "conductor" if "/com.conductor.app/" in program else ""


def acp_client(table: Table, pid: int, is_adapter: bool = False) -> str:
    """Return the client of the ACP adapter that has started a process, or nothing if no adapter has.

    With `is_adapter`, the process itself speaks the protocol.
    """
    paths: list[str] = []
    for _ in range(_NEAR_PARENTS):
        pid = table.parents([pid]).get(pid, 0)
        if pid <= 1:
            break
        argv = table.argv(pid) or [""]
        paths += argv[:2] if os.path.basename(argv[0]) in ("node", "bun") else argv[:1]
    if not is_adapter and not any(_ACP_ADAPTER.search(f"/{path}") for path in paths):
        return ""
    known = (name for path in paths for name, pattern in _ACP_CLIENTS.items() if re.search(pattern, path, re.I))
    return next(known, ACP)
