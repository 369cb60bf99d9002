"""The way out: recording a handoff, copying its work, fencing the session and starting it there."""
