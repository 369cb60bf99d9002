"""The adapter for Pi. Hooks load this file, so it holds only the agent's names."""

from handoff.adapters.base.info import AgentInfo

INFO = AgentInfo("pi", "Pi", "pi", settings=(".pi",))
