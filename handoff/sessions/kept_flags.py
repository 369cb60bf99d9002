"""Choosing the flags of a session's command line that the command which resumes it will have again."""

from __future__ import annotations

import re

from handoff.adapters.base.settings import Flag
from handoff.core import secrets
from handoff.core.laptop_record import KeptFlags

# Variables or headers, in JSON or as a dotted key. They may hold a key under any name, in any form.
_SETS_VARIABLES = re.compile(r"""(["'.{,]\s*(env|\w*headers)["']?\s*[:=.])|shell_environment_policy\.set""")


def without_secrets(flags: list[Flag]) -> KeptFlags:
    """Return the flags that may be stored and printed.

    One that holds a secret may hold a limit too, so without it the flags that loosen the session are left out as well.
    """
    secret = [flag for flag in flags if _holds_a_secret(flag)]
    left_out = secret + [flag for flag in flags if secret and flag.loosens and flag not in secret]
    words = [word for flag in flags if flag not in left_out for word in flag.words]
    return KeptFlags(words, list(dict.fromkeys(flag.name for flag in left_out)))


def _holds_a_secret(flag: Flag) -> bool:
    values = [word.removeprefix(f"{flag.name}=") for word in flag.words if word != flag.name]
    return any(_SETS_VARIABLES.search(value) or secrets.in_command(value) for value in values)
