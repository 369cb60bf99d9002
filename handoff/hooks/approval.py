"""Which commands may run without a prompt."""

import re

# Plain words only, so nothing can be chained, redirected, expanded or substituted.
_HARMLESS = r" *handoff +(status|sessions|doctor)( +[A-Za-z0-9-]+)* *"


def is_harmless(command: object) -> bool:
    return isinstance(command, str) and "handoff" in command and re.fullmatch(_HARMLESS, command) is not None
