"""The detached process that takes one handoff through its phases."""
