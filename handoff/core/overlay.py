"""A session's set-up as data: the items that an adapter reports, and the overlay in which they travel.

The set-up is the session's hooks, rules, instructions and skills. On the workstation the overlay is a private folder
that only this handoff's agent reads.
"""

from __future__ import annotations

import json
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from handoff.core.codec import seldom
from handoff.core.readback import Check

# In an item's settings and arguments: the overlay's folder, which only the workstation knows.
OVERLAY = "<overlay>"
# A name that starts with this lies among the worktrees. Any other lies in the overlay's folder.
IN_WORKTREES = "worktrees/"
# Names in the overlay's folder.
SETTINGS = "settings.json"
ARGUMENTS = "arguments.json"
MEMORY = "memory"
GIT = "git.json"
# Kinds of item.
MCP_SERVER = "mcp"
GIT_HOOK = "git-hook"
ADDED_FOLDER = "folder"
ENCRYPTED_EDIT = "edit"
# Among a checkout's git settings: its required filters.
FILTERS = "filters"
# Among a checkout's git settings: the programs that its hooks need after `setup`.
NEEDS = "needs"
# In place of a checkout's place: git settings for every repo, also one that the session makes.
EVERY_REPO = ""
MAX_ITEM_BYTES = 200_000_000
HOLDS_A_SECRET = "it holds a secret"
FOLDER_STAYS = "it is not among the folders that travel; `--with` takes it along"


@dataclass
class Item:
    """One part of a session's set-up, such as a hook, a rule or a skill."""

    kind: str
    label: str
    # Where on the laptop it is set.
    source: str
    # Whether it restricts the agent.
    limit: bool = False
    # Why it cannot travel, or nothing if it can.
    stays: str = ""
    # Its files, by name in the overlay, or by full path for one that keeps its place in a checkout. If several items
    # have a file of the same name, the contents are joined.
    files: dict[str, Path | bytes] = field(default_factory=dict)
    # Merged with those of the other items. Only the agent's runner understands them.
    settings: dict[str, Any] = field(default_factory=dict)
    # Words for the agent's command line.
    arguments: list[str] = field(default_factory=list)
    # Programs and files that the workstation must have of its own.
    needs: list[str] = field(default_factory=list)
    # From a path on the laptop to its name in the overlay.
    moves: dict[str, str] = field(default_factory=dict)
    # The file in a checkout that sets it. Unless git ignores that, the item travels with the checkout.
    shared: str = ""
    # What it says, if that travels by other means or not at all. Never shown.
    text: str = ""
    # How to verify it on the workstation.
    check: Check = field(default_factory=Check)
    # The label that it had in release 0.1, if that differs. Users' settings and waivers may still have it.
    former_label: str = ""
    # Whether it only makes a sound or shows a notice on the laptop, so that nobody misses it on the workstation.
    only_notifies: bool = False
    # The command that gives the workstation one of its own. It holds no secret.
    add_command: str = ""

    @property
    def name(self) -> str:
        """Return the name by which the user sees the item, and gives it to `--without`."""
        return f"{self.kind}:{self.label}"

    @property
    def former_name(self) -> str:
        """Return the other name that `--without` takes for it. For most items that is the same."""
        return f"{self.kind}:{self.former_label or self.label}"


@dataclass
class Manifest:
    """The list of what an overlay holds, which the laptop sends along with its files."""

    # By name: the hash of its bytes, with a `+` after it if it is executable.
    files: dict[str, str] = field(default_factory=dict)
    # From a path on the laptop to a name.
    moves: dict[str, str] = field(default_factory=dict)
    # By the name of their item.
    checks: dict[str, Check] = field(default_factory=dict)
    # Where each large item lies on the laptop, by its name. The workstation may have a copy of its own.
    large: dict[str, str] = field(default_factory=dict, metadata=seldom())


def merged(first: Any, second: Any) -> Any:
    """Merge two items' settings: tables are merged, lists add up, and of anything else the second counts."""
    if isinstance(first, dict) and isinstance(second, dict):
        return first | {key: merged(first.get(key), value) for key, value in second.items()}
    if isinstance(first, list) and isinstance(second, list):
        return list({json.dumps(value, default=str): value for value in first + second}.values())
    return second


def laid_over(lower: Any, higher: Any) -> Any:
    """Merge two layers of settings: tables are merged, and anything else is replaced, a list too."""
    if isinstance(lower, dict) and isinstance(higher, dict):
        return lower | {key: laid_over(lower.get(key), value) for key, value in higher.items()}
    return lower if higher is None else higher


def with_paths(text: str, moves: dict[str, str], is_json: bool = False) -> str:
    """Return the text with each old path replaced by its new one, wherever it stands as a whole path."""
    if is_json:
        moves = {json.dumps(old)[1:-1]: json.dumps(new)[1:-1] for old, new in moves.items()}
    pattern = "|".join(map(re.escape, sorted(moves, key=len, reverse=True)))
    # In JSON, a line's first word follows the letter of an escape.
    start = r"(?:(?<![\w.-])|(?<=\\[nt]))" if is_json else r"(?<![\w.-])"
    return re.sub(rf"{start}({pattern})(?![\w-]|\.\w)", lambda old: moves[old[0]], text) if moves else text
