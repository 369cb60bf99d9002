"""Shipments: a handoff's checkouts and history, less what the receiver already has.

`packer` makes one, and `unpacker` turns it into verified repos on the other machine. When work comes back, `apply` then
brings it from those repos into the user's own checkouts.
"""
