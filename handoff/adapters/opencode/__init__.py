"""The adapter for opencode 1.x. Hooks load this file, so it holds only the agent's names."""

from handoff.adapters.base.info import AgentInfo

INFO = AgentInfo(
    "opencode",
    "opencode",
    "opencode",
    settings=(".opencode", "opencode.json", "opencode.jsonc", ".config/opencode", "share/opencode"),
)
