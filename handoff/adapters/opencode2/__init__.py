"""The adapter for OpenCode 2. Hooks load this file, so it holds only the agent's names."""

from handoff.adapters.base.info import AgentInfo

INFO = AgentInfo(
    "opencode2",
    "OpenCode 2",
    "opencode",
    "OPENCODE_SESSION_ID",
    settings=(".opencode", "opencode.json", "opencode.jsonc", ".config/opencode", "share/opencode"),
)
