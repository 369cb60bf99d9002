"""A session that this machine runs for a laptop: its files, its set-up and its processes."""
