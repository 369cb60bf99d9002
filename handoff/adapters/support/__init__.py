"""Code that the adapters of several agents share."""
