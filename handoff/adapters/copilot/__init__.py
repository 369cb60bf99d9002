"""GitHub Copilot CLI."""

from handoff.adapters.base.info import AgentInfo

INFO = AgentInfo("copilot", "Copilot CLI", "copilot", "COPILOT_AGENT_SESSION_ID")
