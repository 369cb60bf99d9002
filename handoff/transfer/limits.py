"""Listing a session's limits in a form that two machines can compare.

A pull brings none of the workstation's settings. So each limit that the session had there must be the laptop's too.
"""

from __future__ import annotations

import hashlib
import json
import os
from pathlib import Path

from handoff.adapters.base.agent import Agent
from handoff.core.overlay import Item, with_paths
from handoff.core.pull import Limit
from handoff.core.session import Profile, Session
from handoff.git.run import git, top_level


def of(agent: Agent, session: Session, profile: Profile, roots: dict[str, Path]) -> list[Limit]:
    """List the limits on a session whose checkouts are at these places, less those that lie in its repos."""
    neutral = {str(Path.home()): "~", "$HOME": "~", "${HOME}": "~"}
    for place, root in roots.items():
        spellings = (str(root), with_paths(str(root), neutral))
        neutral |= dict.fromkeys(spellings, f"<{place}>")
    rules = agent.settings.restrictions(profile)
    found = [Limit(name, text, _digest(with_paths(text, neutral))) for name, texts in rules.items() for text in texts]
    for item in agent.settings.items(session, list(roots.values())):
        # An item that stands for all of the permission rules only serves to verify them.
        is_summary = item.kind == "rules" and not item.files
        if item.limit and not is_summary and not _is_in_repo(item):
            digest = _digest(with_paths(_content(item), neutral))
            found.append(Limit(item.name, f"from {item.source}", digest, item.former_name))
    return found


def lacking(there: list[Limit], here: list[Limit]) -> list[Limit]:
    """List those of the workstation's limits that the laptop does not have."""
    held = {limit.digest for limit in here}
    return [limit for limit in there if limit.digest not in held]


def _is_in_repo(item: Item) -> bool:
    """Return whether git looks after the files that set the item, so that it comes with the work."""
    paths = [Path(name) for name in ([item.shared] if item.shared else item.files)]
    if not paths or not all(path.is_absolute() and path.exists() for path in paths):
        return False
    root = top_level(paths[0].parent)
    feed = "".join(f"{path}\0" for path in paths)
    return root is not None and not git(root, "check-ignore", "-z", "--stdin", feed=feed, allow=[1, 128])


def _content(item: Item) -> str:
    """Return all that an item says. Its name and its files' names are left out, since they may differ by machine."""
    contents = (file if isinstance(file, bytes) else file.read_bytes() for file in item.files.values())
    hashes = sorted(hashlib.sha256(content).hexdigest() for content in contents)
    said = [item.kind, item.settings, item.arguments, item.text, hashes]
    return json.dumps(said, sort_keys=True, ensure_ascii=False, default=str)


def _digest(text: str) -> str:
    return hashlib.sha256(os.fsencode(text)).hexdigest()
