"""What opencode 1.x and OpenCode 2 share: one plugin file, and history in SQLite behind export and import."""
