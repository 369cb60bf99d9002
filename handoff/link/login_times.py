"""How long a workstation took to answer last time, from which a link knows how long to wait for it."""

from __future__ import annotations

import time
from contextlib import suppress

from handoff.system import dirs, files

_MOST_SECONDS = 60.0


def _last(file: str) -> float:
    with suppress(FileNotFoundError, ValueError):
        return float((dirs.cache() / file).read_text())
    return 0.0


def last_login(name: str) -> float:
    """Return how long the last login to this workstation took. A proxy, or a key that asks for a touch, is slow."""
    return _last(f"login-{name}")


def limit_over_shared(name: str) -> float:
    """Return how long an answer over the shared login may take, before that login is taken for dead."""
    return 0.6 + 1.5 * (_last(f"shared-{name}") or last_login(name))


def record(name: str, logged_in: float | None, joined: float | None, has_installed: bool) -> None:
    """Record the time since a login began, and since the shared login was joined, for whichever there was."""
    for file, began in ((f"login-{name}", logged_in), (f"shared-{name}", joined)):
        # Installing a build takes a while, and happens once.
        if began is not None and not (has_installed and _last(file)):
            with suppress(OSError):
                files.write(dirs.cache() / file, f"{min(_MOST_SECONDS, time.monotonic() - began):.1f}")
