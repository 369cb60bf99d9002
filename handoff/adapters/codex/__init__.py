"""Codex."""

from handoff.adapters.base.info import AgentInfo

INFO = AgentInfo("codex", "Codex", "codex", "CODEX_THREAD_ID", "CODEX_SANDBOX_NETWORK_DISABLED")
