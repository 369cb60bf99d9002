"""What Pi shares with the agents that descend from it: session files, extensions and system prompts."""
