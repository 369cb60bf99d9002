"""One adapter for each agent: all that handoff knows of it.

registry.py lists them, base/ says what each must do, and support/ has what several share.
"""
