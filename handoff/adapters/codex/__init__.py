"""The adapter for Codex, which calls a session a thread. Hooks load this file, so it holds only the names."""

from handoff.adapters.base.info import AgentInfo

INFO = AgentInfo("codex", "Codex", "codex", "CODEX_THREAD_ID", "CODEX_SANDBOX_NETWORK_DISABLED", settings=(".codex",))
