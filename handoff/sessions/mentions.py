"""Finding out which of the folders around it a session works with.

Only prompts and tool calls count. What a tool has answered does not, since one `ls` names every repo there is.
"""

from __future__ import annotations

import os
import re
from functools import cached_property
from pathlib import Path

from handoff.adapters.base.agent import Agent
from handoff.adapters.support import tool_calls
from handoff.store import board
from handoff.system import dirs

_BEFORE = r"(?<![\w./-])"
_AFTER = r"(?![\w-]|\.\w)"


class Mentions:
    """What one session has named. Its history is read when that is first needed."""

    def __init__(self, agent: Agent, session: str, cwd: Path, prompt: str) -> None:
        """Take the session's folder, and the `prompt` that it is about to get."""
        self._agent = agent
        self._session = session
        self._cwd = cwd
        self._prompt = prompt

    @cached_property
    def _prompts(self) -> str:
        typed = "\n".join([self._prompt, *self._agent.history.typed(self._session, 0)])
        # Our own note of a move names the repos that stayed.
        return re.sub(r"(?s)<handoff>.*?</handoff>", "", typed)

    @cached_property
    def _calls(self) -> str:
        # A call that is still JSON spells the end of a line as an escape.
        return "\n".join(tool_calls.of(self._agent.history, self._session)).replace("\\n", "\n")

    @cached_property
    def _came_home(self) -> set[str]:
        return set((board.read(board.NOTES, self._agent.name, self._session) or {}).get("moves", {}).values())

    def has(self, folder: Path) -> bool:
        """Return whether a prompt or a tool call names the folder, or it has travelled with the session before."""
        if str(folder) in self._came_home:
            return True
        relative = os.path.relpath(folder, self._cwd)
        # As a path: from the session's folder or from one beside it, in full, or as an earlier trip had it.
        ways = "|".join(map(re.escape, {relative, str(folder), dirs.short(folder), folder.name}))
        path = rf"(?:{_BEFORE}(?:\.\.?/)*(?:{ways})|/{re.escape(f'{folder.parent.name}/{folder.name}')}){_AFTER}"
        return bool(re.search(path, self._prompts, re.I) or re.search(path, self._calls))
