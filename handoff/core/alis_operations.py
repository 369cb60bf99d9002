"""Finding the Alis Build operations that a session started and has not seen finish.

An operation is a build or a deploy that runs on a server. The agent is told of them after a move, so that it waits for
them and does not start them again.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterable
from typing import Any

MARK = "operations/"
_ID = r"operations/[A-Za-z0-9][\w-]*(?![\w/-]|\.\w)"
# A bare id must hold a digit and stand alone, or every `operations/list` folder would count.
_BARE = re.compile(rf"(?<![\w/.-])(?=operations/[\w-]*\d){_ID}")
_NAMED = re.compile(rf'(?:"(?:name|operation)":\s*"|\b(?:operations|ops) (?:wait|describe) )({_ID})')


def unfinished(texts: Iterable[str]) -> list[str]:
    """List the operations that these texts from a history name, and that none of them shows as done."""
    seen: dict[str, None] = {}
    finished: set[str] = set()
    for text in texts:
        if MARK in text:
            seen.update(dict.fromkeys(_NAMED.findall(text) + _BARE.findall(text)))
            finished.update(_finished(text))
    return [name for name in seen if name not in finished]


def _finished(text: str) -> list[str]:
    """List the operations that a JSON object in the text shows as done."""
    if '"done"' not in text:
        return []
    names: list[str] = []

    def inspect(result: dict[str, Any]) -> None:
        if result.get("done") is True:
            names.extend(str(result[key]) for key in ("name", "operation") if key in result)

    decoder = json.JSONDecoder(object_hook=inspect)
    end = 0
    for opening in re.finditer(r'\{\s*"', text):
        if opening.start() >= end:
            try:
                end = decoder.raw_decode(text, opening.start())[1]
            except json.JSONDecodeError as error:
                end = error.pos
    return names
