"""The detached process that drives one handoff, and its steps out and home."""
