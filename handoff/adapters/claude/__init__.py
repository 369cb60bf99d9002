"""Claude Code."""

from handoff.adapters.base.info import AgentInfo

INFO = AgentInfo("claude", "Claude Code", "claude", "CLAUDE_CODE_SESSION_ID")
