"""Checkouts and history, packed for the link."""
