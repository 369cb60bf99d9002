"""Which of handoff's own commands an agent may run without a permission prompt."""

import re

# Plain words only, so nothing can be chained, redirected, expanded or substituted.
_HARMLESS = r" *handoff +(status|sessions|doctor)( +[A-Za-z0-9-]+)* *"


def is_harmless(command: object) -> bool:
    """Return whether the command is one of handoff's that only read."""
    return isinstance(command, str) and "handoff" in command and re.fullmatch(_HARMLESS, command) is not None
