"""What the sessions of OpenCode 2 are doing."""

from __future__ import annotations

from handoff.adapters.support.opencode.sessions import SharedSessions
from handoff.core.text import one_line


class OpenCode2Sessions(SharedSessions):
    """The sessions of OpenCode 2, whose queued prompts do not travel."""

    def left_behind(self, id: str) -> list[str]:
        query = "SELECT json_extract(payload, '$.text') FROM session_inbox WHERE session_id = ? AND type = 'user'"
        return [f"a queued prompt: {one_line(text or '', 200)}" for (text,) in self.history.rows(query, id)]
