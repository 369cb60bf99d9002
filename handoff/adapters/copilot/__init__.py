"""GitHub Copilot CLI."""

from handoff.adapters.info import AgentInfo

INFO = AgentInfo("copilot", "Copilot CLI", "copilot", "COPILOT_AGENT_SESSION_ID")
