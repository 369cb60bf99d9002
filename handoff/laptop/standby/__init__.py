"""Standby: keeping a copy of a session ready on the workstation while it goes on here."""
