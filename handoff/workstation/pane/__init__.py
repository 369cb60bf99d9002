"""The launcher, and its watch over the agent."""
