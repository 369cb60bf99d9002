"""opencode 1.x."""

from handoff.adapters.info import AgentInfo

INFO = AgentInfo("opencode", "opencode", "opencode")
