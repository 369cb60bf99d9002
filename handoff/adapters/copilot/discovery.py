"""Asking Copilot CLI which hooks it finds in a folder, through a server of its own that opens no session."""

from __future__ import annotations

import json
import subprocess
import threading
from contextlib import suppress
from pathlib import Path
from typing import IO, Any

from handoff.adapters.copilot.program import CopilotProgram
from handoff.adapters.info import ASKING_VARIABLE
from handoff.core.errors import Failure

_PATIENCE_SECONDS = 60
_NO_SUCH_METHOD = -32601


def hooks(program: CopilotProgram, cwd: Path) -> list[dict[str, Any]] | None:
    """Return each hook, with its `hookType`, `source` and whether it is `enabled`. None if this release cannot say."""
    request = {"jsonrpc": "2.0", "id": 1, "method": "hooks.discover", "params": {"projectPaths": [str(cwd)]}}
    body = json.dumps(request).encode()
    with subprocess.Popen(
        [program.executable(), "--headless", "--stdio", "--no-auto-update"],
        cwd=cwd,
        env=program.environment | {"PWD": str(cwd), ASKING_VARIABLE: "1"},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
    ) as server:
        assert server.stdin and server.stdout
        deadline = threading.Timer(_PATIENCE_SECONDS, server.kill)
        deadline.start()
        with suppress(BrokenPipeError):
            server.stdin.write(b"Content-Length: %d\r\n\r\n%s" % (len(body), body))
            server.stdin.flush()
        reply = _reply(server.stdout)
        # The end of its input stops it.
        server.communicate()
        deadline.cancel()
    if reply.get("error", {}).get("code") == _NO_SUCH_METHOD:
        return None
    if "result" not in reply:
        message = f"{program.label} could not say which hooks it has loaded."
        raise Failure("agent_failed", message, "Check that `copilot` starts in the session's folder.")
    return list(reply["result"]["hooks"])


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
