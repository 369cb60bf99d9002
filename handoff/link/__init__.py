"""The SSH connection and what is spoken over it."""
