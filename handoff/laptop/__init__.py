"""The laptop's side."""
