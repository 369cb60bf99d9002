"""One JSON value in, one out. Any failure here is the bridge's cue to fall back on the fence marker alone."""

from __future__ import annotations

import json
import os
import sys

from handoff.adapters import registry


def main(caller: str) -> None:
    """`caller` is an agent whose hook this is, or "query" for a question from a JavaScript bridge."""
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
