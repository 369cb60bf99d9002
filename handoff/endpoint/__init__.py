"""The workstation's side."""
