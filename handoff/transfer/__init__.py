"""The steps that move a session from one machine to another, whichever way it goes."""
