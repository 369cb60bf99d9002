"""The adapter for GitHub Copilot CLI. Hooks load this file, so it holds only the agent's names."""

from handoff.adapters.base.info import AgentInfo

INFO = AgentInfo(
    "copilot",
    "Copilot CLI",
    "copilot",
    "COPILOT_AGENT_SESSION_ID",
    settings=(".copilot", ".github/copilot", ".github/hooks", ".github/extensions", ".github/mcp.json"),
)
