"""Move a live coding-agent session to a workstation."""
