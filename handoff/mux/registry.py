"""Choosing a multiplexer: by name, by the user's setting, or by the pane in which a process runs."""

from __future__ import annotations

import os

from handoff.core.errors import Failure
from handoff.mux.base import Multiplexer
from handoff.mux.herdr import Herdr
from handoff.mux.tmux import Tmux


def multiplexers() -> list[Multiplexer]:
    """List the multiplexers that handoff knows, the preferred one first."""
    return [Herdr(), Tmux()]


def named(name: str) -> Multiplexer:
    """Return the multiplexer of this name."""
    return next(mux for mux in multiplexers() if mux.name == name)


def choose(setting: str) -> Multiplexer:
    """Return the first installed multiplexer that the `multiplexer` setting allows. Raise if there is none."""
    wanted = [mux for mux in multiplexers() if setting in ("auto", mux.name)]
    for mux in wanted:
        if mux.program():
            return mux
    names = " or ".join(mux.name for mux in wanted)
    raise Failure("multiplexer_missing", f"The workstation has no {names}.", f"Install {names} there.")


def around_us() -> Multiplexer | None:
    """Return the multiplexer in whose pane this process runs, if any."""
    return holding(dict(os.environ))


def holding(environment: dict[str, str]) -> Multiplexer | None:
    """Return the multiplexer in whose pane a process with this environment runs, if any."""
    return next((mux for mux in (Tmux(environment), Herdr(environment)) if mux.inside()), None)


def showing(environment: dict[str, str]) -> list[str] | None:
    """Select the pane of a process with this environment, and return the command that shows it, if it has one."""
    multiplexer = holding(environment)
    return multiplexer.focus_own() if multiplexer else None
