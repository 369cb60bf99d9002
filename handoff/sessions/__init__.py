"""The agents' sessions on this machine: finding them, their folders, and what they are told."""
