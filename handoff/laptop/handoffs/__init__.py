"""A handoff's belongings on the laptop: its worker, its progress, and what its steps work with."""
