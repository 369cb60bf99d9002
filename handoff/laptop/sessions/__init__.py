"""The agents' sessions on the laptop: finding them, their repos, and what they are told."""
