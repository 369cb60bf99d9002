"""Bringing home a session that began on the workstation."""
