"""Deciding what of a session's set-up travels."""
