"""One file for each command. Each has its `EXAMPLES`, its `Options`, and a `run` that returns the exit code.

app.py lists them. It reads the options' annotations at run time, so these files have no `from __future__` import.
"""
