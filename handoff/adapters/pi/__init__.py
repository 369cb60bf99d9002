"""Pi."""

from handoff.adapters.info import AgentInfo

INFO = AgentInfo("pi", "Pi", "pi")
