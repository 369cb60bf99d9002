"""Opening a progress window that outlives the agent from which the handoff was started."""

from __future__ import annotations

from contextlib import suppress

from handoff.core.errors import Failure
from handoff.core.session import TERMINAL
from handoff.mux import registry as multiplexers
from handoff.sessions import caller, discovery
from handoff.system import build, desktop, dirs


def open_for(ids: list[str]) -> bool:
    """Open `handoff window` in a pane beside this one, or in a new terminal. Return whether one was opened."""
    # A new pane gets its server's environment, which may name other folders or another SSH agent.
    outside = caller.outside_session()
    kept = dirs.variables() | {name: outside[name] for name in ("PATH", "SSH_AUTH_SOCK") if name in outside}
    unset = [word for name in caller.SESSION_VARIABLES for word in ("-u", name)]
    argv = ["env", *unset, *(f"{name}={value}" for name, value in kept.items()), *build.command("window", *ids)]
    # An editor that was started from a pane has that pane's variables, but the user is not looking at it.
    calling = discovery.calling()
    if calling and calling.host != TERMINAL and desktop.open_terminal(argv):
        return True
    if multiplexer := multiplexers.around_us():
        with suppress(Failure):
            multiplexer.open_beside(argv)
            return True
    return desktop.open_terminal(argv)
