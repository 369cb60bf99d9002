"""The endpoint, with a handler for each of the laptop's requests."""
