"""Where a hook's process starts: it reads one JSON value, and prints at most one.

If anything here fails, the bridge decides from the fence's file alone.
"""

from __future__ import annotations

import json
import os
import sys

from handoff.adapters import registry


def main(caller: str) -> None:
    """Answer one hook event or query.

    `caller` is an agent whose hook this is, or "query" for a question from a JavaScript bridge.
    """
    os.umask(0o077)
    payload = json.loads(sys.stdin.buffer.read())
    if caller == "query":
        from handoff.hooks.queries import answer

        reply = answer(payload)
    else:
        from handoff.hooks.pipeline import decide

        reply = decide(caller, registry.dialect(caller)(payload))
    if reply is not None:
        print(json.dumps(reply))
