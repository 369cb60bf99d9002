"""What every adapter implements or builds on. Hooks load parts of it, so this file imports nothing."""
