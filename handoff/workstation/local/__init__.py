"""What runs on the workstation with no laptop: commands that are typed there, and the boot service."""
