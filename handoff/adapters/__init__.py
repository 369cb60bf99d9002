"""One adapter per agent. registry.py lists them, and base.py says what each must do."""
