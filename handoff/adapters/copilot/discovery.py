"""Asking Copilot CLI what it finds in a folder, through a server of its own that opens no session."""

from __future__ import annotations

import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from handoff.adapters.copilot.program import CopilotProgram
from handoff.adapters.support.query_process import converse
from handoff.core.errors import Failure
from handoff.core.text import one_line

_NO_SUCH_METHOD = -32601


@dataclass(frozen=True)
class Found:
    """What Copilot CLI said, in its own words."""

    # Each has its `hookType`, the file that is its `source`, and whether it is `enabled`.
    hooks: list[dict[str, Any]]
    # Each has its `name` and `path`.
    skills: list[dict[str, Any]]
    # The subagents, with the same fields.
    agents: list[dict[str, Any]]
    # Why a file of hooks did not load.
    errors: list[str]


def discover(program: CopilotProgram, cwd: Path, variables: Mapping[str, str] | None = None) -> Found | None:
    """Return what a session in this folder would load, or None if this release cannot say."""
    replies = {}
    with converse(program, ["--headless", "--stdio", "--no-auto-update"], cwd, variables or {}) as server:
        for kind in ("hooks", "skills", "agents"):
            request = {"jsonrpc": "2.0", "id": 1, "method": f"{kind}.discover", "params": {"projectPaths": [str(cwd)]}}
            body = json.dumps(request).encode()
            server.write(b"Content-Length: %d\r\n\r\n%s" % (len(body), body))
            replies[kind] = _reply(server.output)
    reply = replies["hooks"]
    if reply.get("error", {}).get("code") == _NO_SUCH_METHOD:
        return None
    if "result" not in reply:
        message = f"{program.label} could not say which hooks it has loaded."
        raise Failure("agent_failed", message, "Check that `copilot` starts in the session's folder.")
    hooks, skills, agents = (replies[kind].get("result", {}).get(kind, []) for kind in ("hooks", "skills", "agents"))
    home = (variables or {}).get("COPILOT_HOME") or program.home
    for hook in (hook for hook in hooks if hook.get("source") == "global settings"):
        hook["source"] = f"{home}/settings.json"
    return Found(hooks, skills, agents, [one_line(str(each), 300) for each in reply["result"].get("errors", [])])


def _reply(output: IO[bytes]) -> dict[str, Any]:
    """Return the reply to our request, or nothing if the server ends without one."""
    for line in output:
        if line.startswith(b"Content-Length:"):
            output.readline()
            with suppress(ValueError):
                message = json.loads(output.read(int(line.split()[1])))
                if message.get("id") == 1 and "method" not in message:
                    return dict(message)
    return {}
