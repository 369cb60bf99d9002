"""The terminal multiplexers in whose panes a session runs on the workstation: herdr and tmux.

`base` has the interface, each multiplexer has a module, and `registry` picks one.
"""
