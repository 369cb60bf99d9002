"""What the bridges inside the agents call. Loaded on every tool call, so it imports little."""
