"""Standby: keeping a copy of a session ready on the workstation while it goes on here.

A standby is a handoff that stays before the fence, and repeats the sync of `outbound/` until `start`. control.py begins
and ends one, schedule.py is its worker's step, and automatic.py begins those that the settings ask for. The
workstation's part is pane/warm_up.py.
"""
