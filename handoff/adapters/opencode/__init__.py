"""opencode 1.x."""

from handoff.adapters.base.info import AgentInfo

INFO = AgentInfo("opencode", "opencode", "opencode")
