"""Pi."""

from handoff.adapters.base.info import AgentInfo

INFO = AgentInfo("pi", "Pi", "pi")
