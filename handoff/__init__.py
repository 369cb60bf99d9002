"""Move a live coding-agent session to a workstation."""

__version__ = "0.4.0"
