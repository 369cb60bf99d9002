"""The multiplexers that handoff knows, the first choice first."""

from __future__ import annotations

import os

from handoff.core.errors import Failure
from handoff.mux.base import Multiplexer
from handoff.mux.herdr import Herdr
from handoff.mux.tmux import Tmux


def multiplexers() -> list[Multiplexer]:
    return [Herdr(), Tmux()]


def named(name: str) -> Multiplexer:
    return next(mux for mux in multiplexers() if mux.name == name)


def choose(setting: str) -> Multiplexer:
    wanted = [mux for mux in multiplexers() if setting in ("auto", mux.name)]
    for mux in wanted:
        if mux.program():
            return mux
    names = " or ".join(mux.name for mux in wanted)
    raise Failure("multiplexer_missing", f"The workstation has no {names}.", f"Install {names} there.")


def around_us() -> Multiplexer | None:
    return holding(dict(os.environ))


def holding(environment: dict[str, str]) -> Multiplexer | None:
    """The one in whose pane a process with this environment runs."""
    return next((mux for mux in (Tmux(environment), Herdr(environment)) if mux.inside()), None)


def showing(environment: dict[str, str]) -> list[str] | None:
    multiplexer = holding(environment)
    return multiplexer.focus_own() if multiplexer else None
