"""OpenCode 2."""

from handoff.adapters.base.info import AgentInfo

INFO = AgentInfo("opencode2", "OpenCode 2", "opencode", "OPENCODE_SESSION_ID")
