"""The adapter for Claude Code. Hooks load this file, so it holds only the agent's names."""

from handoff.adapters.base.info import AgentInfo

INFO = AgentInfo(
    "claude", "Claude Code", "claude", "CLAUDE_CODE_SESSION_ID", settings=(".claude", ".claude.json", ".mcp.json")
)
