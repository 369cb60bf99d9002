"""Deciding which of a handoff's warnings are news to the user, and remembering what a terminal has shown.

Only what stays true of a repo, a set-up or a workstation from one evening to the next is said once. Any other warning
is always shown, and so is one with a code that is not listed here.
"""

from __future__ import annotations

import hashlib
import os
from dataclasses import dataclass, field, replace
from pathlib import Path

from handoff.adapters.base.folders import main_checkout_of
from handoff.core import status
from handoff.core.errors import Notice, Part
from handoff.core.laptop_record import Handoff
from handoff.core.phases import Phase
from handoff.core.status import View
from handoff.store import repo_tables

_FILE = "said.json"
# No code of a warning: the ignored files that travelled, and the commands that go with a verdict.
_INCLUDED = "included"
_COMMANDS = "commands"
# Each of these is forgotten once a handoff finds it no longer true, so it is said again if it comes back.
_OF_THE_REPO = (
    *("ignored_files_stay", "include_unmatched", "no_setup", "settings_unused", "envrc_not_allowed", _INCLUDED),
    *("no_git_identity", "push_needs_agent", "filter_missing", "commits_unsigned", "jj_missing", "no_jj_identity"),
    "folder_files_stay",
)
_OF_THE_AGENT = ("items_stay", "local_service")
# These differ between a repo's sessions, so one that lacks them proves nothing. The latest are kept.
_OF_THE_SESSION = ("will_ask", "repos_stay", "named_files_stay", _COMMANDS)
_MOST_KEPT = 2000


@dataclass
class News:
    """What a terminal is to show of a handoff."""

    # The warnings, less what has been said.
    warnings: list[Notice] = field(default_factory=list)
    # The ignored files that travelled.
    included: list[str] = field(default_factory=list)
    # How many things are left unsaid.
    unchanged: int = 0
    # Whether the user has seen a verdict for this repo before.
    is_routine: bool = False


def everything(view: View) -> News:
    """Return all that there is to say of a handoff."""
    return News(status.warnings(view), view.handoff.sent.included)


def take_news(view: View) -> News:
    """Return what is new of a handoff, and record it as said. The caller must show it."""
    handoff = view.handoff
    # A handoff that has failed shows few of its warnings.
    if handoff.phase not in (Phase.RUNNING, Phase.STANDBY):
        return everything(view)
    memory = _Memory(handoff)
    news = News()
    for warning in status.warnings(view):
        if warning.code not in (*_OF_THE_REPO, *_OF_THE_AGENT, *_OF_THE_SESSION):
            news.warnings.append(warning)
        elif not warning.parts:
            is_new = memory.is_new(warning.code, warning.message)
            news.warnings += [warning] if is_new else []
            news.unchanged += not is_new
        else:
            fresh = [part for part in warning.parts if memory.is_new_part(warning.code, part)]
            news.warnings += [replace(warning, parts=fresh)] if fresh else []
            news.unchanged += len(warning.parts) - len(fresh)
    news.included = [name for name in handoff.sent.included if memory.is_new(_INCLUDED, name)]
    is_safe = status.safe_to_close(view)
    news.is_routine = is_safe and not memory.is_new(_COMMANDS, "")
    memory.save(is_complete=is_safe)
    return news


class _Memory:
    """What has been said of one repo and workstation, as digests by topic, and what is true of this handoff."""

    def __init__(self, handoff: Handoff) -> None:
        self._handoff = handoff
        self._repo = str(main_checkout_of(Path(handoff.source_cwd)))
        self._said: dict[str, list[str]] = repo_tables.get(_FILE, self._repo).get(handoff.workstation, {})
        self._true: dict[str, list[str]] = {}

    def _topic(self, code: str) -> str:
        return f"{code} {self._handoff.spec.agent}" if code in _OF_THE_AGENT else code

    def is_new(self, code: str, text: str) -> bool:
        """Note that this is true now, and return whether it has yet to be said."""
        digest = hashlib.sha256(os.fsencode(text)).hexdigest()[:16]
        self._true.setdefault(self._topic(code), []).append(digest)
        return digest not in self._said.get(self._topic(code), [])

    def is_new_part(self, code: str, part: Part) -> bool:
        """Do the same for one of the things that a warning lists."""
        # A file that another task's prompt names matters afresh.
        task = self._handoff.spec.title if code == "named_files_stay" else ""
        return (self.is_new(code, f"{task}\n{part.name}") and not part.chosen) or part.every_time

    def save(self, is_complete: bool) -> None:
        """Record all that was noted as said. Only after a handoff that `is_complete` has every check been made."""
        ended = [self._topic(code) for code in (*_OF_THE_REPO, *_OF_THE_AGENT)] if is_complete else []
        said = {topic: digests for topic, digests in self._said.items() if topic not in ended}
        for topic, digests in self._true.items():
            earlier = [digest for digest in said.get(topic, []) if digest not in digests]
            said[topic] = earlier[-_MOST_KEPT:] + digests
        repo_tables.update(_FILE, self._repo, {self._handoff.workstation: said})
