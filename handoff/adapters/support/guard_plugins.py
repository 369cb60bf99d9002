"""Guards that are plugins or extensions: the user's own code that an agent calls ahead of each tool call.

`agents/shared/trial.js` tries one on a harmless call.
"""

from __future__ import annotations

import hashlib
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from handoff.adapters.support import items
from handoff.adapters.support.guards import TRIAL_SECONDS
from handoff.core.overlay import Item
from handoff.core.readback import Guard

SCRIPT = '"$HANDOFF_SCRIPTS/shared/trial.js"'
_AHEAD_OF_A_TOOL = re.compile(r"tool_call|execute\.before")


def with_guards(found: Iterable[Item], cwd: Path, command: str) -> Iterator[Item]:
    """Yield the items, with a guard for each plugin or extension among them that sees tool calls."""
    for item in found:
        entry = os.path.expanduser(item.source)
        code = [file for name, file in item.files.items() if isinstance(file, Path) and "/node_modules/" not in name]
        is_plugin = item.limit and item.kind in ("plugin", "extension")
        if is_plugin and any(
            _AHEAD_OF_A_TOOL.search(items.text_of(file)) for file in code if file.suffix.endswith("s")
        ):
            key = hashlib.sha256(os.fsencode(entry)).hexdigest()[:12]
            item.check.guards = [Guard(key, command, "", str(cwd), TRIAL_SECONDS, {"HANDOFF_GUARD": entry})]
        yield item
