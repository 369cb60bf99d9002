"""Rules and data, with no I/O."""
